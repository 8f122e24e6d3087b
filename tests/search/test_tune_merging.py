"""The search's merging of like functions."""

import pytest

from compiler_rl.policy import locate
from tests.project_support import Project

WORK = "port += x; port ^= x * 3; port -= N; port += port * 5; port ^= x >> 2; port += 11;" * 3


def lookalikes(tmp_path, clang, cli, flags):
    """Six functions that differ in a constant, so that the linker cannot fold them."""
    like = "__attribute__((noinline)) int f{0}(int x) {{ {1} return x; }}"
    source = f"""
        int printf(const char *, ...);
        volatile int port, seed = 3;
        {" ".join(like.format(n, WORK.replace("port -= N", f"port += {n + 2}")) for n in range(6))}
        int main(void) {{ {" ".join(f'f{n}(seed); printf("%d ", port);' for n in range(6))} }}
    """
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "a.c").write_text(source)
    kind = type("Lookalikes", (Project,), {"FOLDER": tmp_path / "source", "SOURCES": ("a.c",)})
    return kind(tmp_path, clang, cli, flags, ["-Wl,--gc-sections,--icf=safe"])


@pytest.mark.parametrize("flags", [["-flto=full", "-g"], ["-flto=thin"]])
def test_merges_are_found_stored_and_replayed(tmp_path, clang, cli, flags):
    program = lookalikes(tmp_path, clang, cli, flags)
    paths = ("--data_path", program.corpus, "--output_path", tmp_path / "tuned")

    assert cli("tune", *paths, "--num_iterations=2", "--nooptions")[0] == 0

    result = locate.load(tmp_path / "tuned")
    assert result.decisions.merges and result.metadata["tuned_bytes"] < program.plain_bytes - 500
    assert program.build(tmp_path / "tuned") == (result.metadata["tuned_bytes"], program.output)
    assert "would throw away" in cli("tune", *paths, "--nooptions", "--nomerging")[2]


def test_merging_can_be_left_out(tmp_path, clang, cli):
    program = lookalikes(tmp_path, clang, cli, ["-flto"])
    paths = ("--data_path", program.corpus, "--output_path", tmp_path / "tuned")

    assert cli("tune", *paths, "--num_iterations=1", "--nooptions", "--nomerging")[0] == 0

    assert not locate.load(tmp_path / "tuned").decisions.merges
