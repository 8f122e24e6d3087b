"""The features that the plugin reads from the IR."""

import numpy as np
import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.llvm import tensors
from tests.plugin_support import NO_INLINING, Build
from tests.support import SHAPES

SOURCE = """
void use(int); void (*hook)(int);
static void lone(int x) { use(x); use(x + 1); use(x + 2); }
static void hooked(int x) { use(x); use(3 * x); }
static int folds(int x) { if (x) return 1; use(1); use(2); use(3); use(4); use(5); return 0; }
void shared(int x) { use(x); use(9); }
int main(int x, char **v) {
  lone(x); hooked(x); hooked(2); hook = hooked; shared(x);
  return folds(1) + folds(x);
}
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.c").write_text(SOURCE)
    return tmp_path / "a.c"


def features(build):
    """By callee, the features of its calls from `main`."""
    found = {}
    for stream in build.streams():
        rows = np.frombuffer(stream.observations, tensors.record_type(stream.header.features))
        for decision, row in zip(stream.decisions, rows, strict=True):
            own = {name[3:]: row[name].item() for name in row.dtype.names if name[:3] == "ir_"}
            found.setdefault(decision.callee, []).append(own)
    return found


def test_they_say_whether_the_callee_will_go_and_what_inlining_leaves(tmp_path, each_clang, source):
    build = Build(each_clang, tmp_path, {"features": "trial"})
    build.compile(source, *NO_INLINING, "-mllvm", "-funcspec-max-clones=0")

    seen = features(build)
    (lone,), (hooked, _), (shared,) = seen["lone"], seen["hooked"], seen["shared"]
    constant, variable = seen["folds"]
    assert (lone["callee_local"], lone["callee_calls"], lone["x86"], lone["arm"]) == (1, 1, 1, 0)
    assert (hooked["callee_address_taken"], lone["callee_address_taken"]) == (1, 0)
    assert lone["freed_bytes"] > 0 == hooked["freed_bytes"] == shared["freed_bytes"]
    assert lone["trial_net_growth"] < 0 < shared["trial_net_growth"]
    assert constant["trial_growth"] < 0 < variable["trial_growth"]
    assert not (lone["before_link"] or lone["at_link"])


def test_trials_change_no_byte_and_debug_information_changes_no_feature(tmp_path, clang):
    plain = Build(clang, tmp_path).compile(SHAPES / "hull.cpp")
    tried, debugged = (Build(clang, tmp_path, {"features": "trial"}) for _ in range(2))

    assert tried.compile(SHAPES / "hull.cpp").read_bytes() == plain.read_bytes()
    debugged.compile(SHAPES / "hull.cpp", "-g")
    assert any(each["trial_done"] for calls in features(tried).values() for each in calls)
    assert features(tried) == features(debugged)


TARGETS = ("x86_64-linux-gnu", "thumbv7em-none-eabi", "aarch64-none-elf", "riscv32-none-elf")
CLOSE_CALLS = """
void use(int);
static void pair(int x) { use(x); use(x + 100000); }
static void coded(int x) { use(x); asm volatile("nop"); use(x + 100000); }
void left(int x) { pair(3 * x); use(1); }
void right(int x) { use(2); pair(x); coded(x); coded(4); use(3); }
"""
ROOTS = ("-nostdlib", "-static", "-Wl,-eleft,-uright,--gc-sections,--unresolved-symbols=ignore-all")


@pytest.mark.parametrize("target", TARGETS)
def test_real_code_tells_the_bytes_that_a_close_call_adds(tmp_path, each_clang, target):
    (source := tmp_path / "a.c").write_text(CLOSE_CALLS)
    flags = (f"--target={target}", "-flto", "-fno-asynchronous-unwind-tables", "-fno-pic", "-w")
    flags += ("-mno-outline", "-fno-unwind-tables")
    made = Build(each_clang, tmp_path).compile(source, *flags, *NO_INLINING)

    def link(answers):
        rows = [["left", "pair", answers, ""], ["right", "pair", "0", ""]]
        build = Build(each_clang, tmp_path, {"features": "code", "table": {"decisions": rows}})
        image = build.link([made], *flags, *ROOTS, "-Wl,--no-relax")
        return build, {name: f.size for name, f in Elf(image.read_bytes()).functions().items()}

    (build, before), (_, after) = link("0"), link("1")

    seen, relaxed = features(build), 4 * ("riscv" in target)
    assert seen["pair"][0]["code_done"] and not seen["coded"][0]["code_done"]
    assert seen["pair"][0]["code_growth"] == after["left"] - before["left"] - relaxed
    assert seen["pair"][0]["code_callee"] == before["pair"] - 2 * relaxed
    assert seen["pair"][0]["fitted_callee"] == pytest.approx(before["pair"] - 2 * relaxed, rel=0.5)


@pytest.mark.parametrize("lto", ["full", "thin"])
def test_real_code_changes_no_byte_and_no_remark(tmp_path, clang, lto):
    flags = (f"-flto={lto}", "-g", "-fPIC", "-fvisibility-inlines-hidden")
    made = Build(clang, tmp_path).compile(SHAPES / "hull.cpp", *flags, *NO_INLINING)
    cheap, tried = (Build(clang, tmp_path, {"features": each}) for each in ("ir", "code"))
    remarks = "-Wl,--opt-remarks-filename,said,--opt-remarks-passes,prologepilog"

    images = [each.link([made], "-shared", remarks).read_bytes() for each in (cheap, tried)]

    assert any(each["code_done"] for calls in features(tried).values() for each in calls)
    said = [[each.read_text() for each in build.folder.glob("said*")] for build in (cheap, tried)]
    assert images[0] == images[1] and said[0] == said[1] and any(said[0])


@pytest.mark.parametrize("lto", ["full", "thin"])
def test_they_tell_the_stages_of_lto_apart(tmp_path, clang, source, lto):
    before, at = (Build(clang, tmp_path, {"features": "ir"}) for _ in range(2))
    made = before.compile(source, f"-flto={lto}", *NO_INLINING)
    at.link([made], "-shared", "-Wl,-z,notext,-Bsymbolic")

    def stage(build):
        seen = features(build)["hooked"][0]
        return seen["before_link"], seen["at_link"], seen["thin_lto"]

    assert (stage(before), stage(at)) == ((1, 0, lto == "thin"), (0, 1, lto == "thin"))


def test_without_the_plugin_the_policy_that_reads_them_is_refused(cli, corpus, monkeypatch):
    monkeypatch.setenv("COMPILER_RL_CACHE", str(corpus.path.with_name("empty cache")))
    status, _, said = cli("evaluate", "--data_path", corpus.path, "--policy_path", "pretrained-ir")
    assert status == 2 and "compiler-rl setup" in said
