"""Bad input to the plugin is an error of the compiler that names the file, and never a crash."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest

from compiler_rl.advisors.plugin import records
from compiler_rl.errors import Error
from tests import support
from tests.plugin_support import PRETRAINED, Build

SMALL = """
volatile int input;
static int cube(int x) { return input * input * x + input / x; }
int main(void) { return cube(input) + cube(input + 1); }
"""
GOOD = PRETRAINED.read_bytes()
TUNED = (support.ROOT / "tests" / "data" / "formats" / "tuned_v1" / "policy.npz").read_bytes()


def repacked(data, meta=None, save=np.savez, **changes):
    """A sound archive with other content. An array that is None is left out."""
    arrays = {**np.load(io.BytesIO(data)), **changes}
    text = json.dumps({**json.loads(arrays["meta"].tobytes()), **(meta or {})})
    arrays["meta"] = np.frombuffer(text.encode(), np.uint8)
    packed = io.BytesIO()
    save(packed, **{name: array for name, array in arrays.items() if array is not None})
    return packed.getvalue()


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


BAD_POLICIES = {
    "empty": (b"", "not a zip file"),
    "text": (b"<html>Not found</html>", "not a zip file"),
    "truncated": (GOOD[: len(GOOD) // 2], "not a zip file"),
    "headless": (GOOD[len(GOOD) // 2 :], "is damaged"),
    "flipped bit": (flipped(GOOD, len(GOOD) // 2), "bad CRC-32"),
    "compressed": (repacked(GOOD, save=np.savez_compressed), "is compressed"),
    "newer": (repacked(GOOD, {"version": 99}), "Upgrade compiler-rl"),
    "other kind": (repacked(GOOD, {"format": "compiler-rl checkpoint"}), "not a policy"),
    "other problem": (repacked(GOOD, {"problem": "regalloc"}), "only inlines"),
    "other feature": (repacked(GOOD, {"features": [{"name": "luck", "shape": [1]}]}), "luck"),
    "no layers": (repacked(GOOD, {"layers": []}), "does not fit"),
    "no kernel": (repacked(GOOD, kernel1=None), "no kernel1"),
    "wrong shape": (repacked(GOOD, kernel0=np.zeros((3, 3), np.float32)), "wrong shape"),
    "not finite": (repacked(GOOD, bias2=np.float32([0, np.nan])), "not finite"),
    "unsorted keys": (repacked(TUNED, keys=np.int64([2, 1])), "not ascending"),
    "few decisions": (repacked(TUNED, decisions=np.uint8([])), "one decision per key"),
    "bad inner network": (repacked(TUNED, network=np.uint8([1, 2])), "not a zip file"),
}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "small.c").write_text(SMALL)
    return tmp_path / "small.c"


def refusal(build, source, *flags):
    text = build.run("-Oz", *flags, *build.compile_flags, "-c", source, status=1)
    assert text.count("error: compiler-rl: ") == 1
    assert "Stack dump" not in text
    assert not (build.folder / "small.o").exists()
    return text


def link_refusal(build, source, lto, *flags):
    bitcode = Build(build.clang, source.parent).compile(source, lto)
    linker = f"--ld-path={build.clang.tool('ld.lld')}"
    text = build.run(lto, linker, *flags, *build.link_flags, bitcode, status=1)
    assert "Stack dump" not in text
    assert not list(build.folder.glob("a.out*"))
    return text


@pytest.mark.parametrize("kind", BAD_POLICIES)
def test_a_bad_policy_is_named_with_its_fault(clang, source, kind):
    data, cause = BAD_POLICIES[kind]
    policy = source.with_name("bad.npz")
    policy.write_bytes(data)
    text = refusal(Build(clang, source.parent, {"policy": policy}), source)
    assert str(policy) in text
    assert cause in text


def test_damage_to_the_list_of_entries_is_refused(clang, source):
    """No checksum covers these bytes, and they hold offsets and lengths."""
    policy = source.with_name("bad.npz")
    build = Build(clang, source.parent, {"policy": policy, "records": None})
    first = zipfile.ZipFile(PRETRAINED).start_dir
    for at in (*(first + offset for offset in (0, 27, 29, 31, 33, 42, 45, 46)), -11, -6, -3):
        policy.write_bytes(flipped(GOOD, at))
        assert str(policy) in refusal(build, source)


@pytest.mark.parametrize("level", ["-Oz", "-O2", "-O0"])
def test_a_missing_policy_fails_a_compile_at_every_level(each_clang, source, level):
    build = Build(each_clang, source.parent, {"policy": "gone.npz"})
    assert f"Cannot read the policy {build.folder / 'gone.npz'}" in refusal(build, source, level)


@pytest.mark.parametrize("lto", ["-flto=full", "-flto=thin"])
def test_a_missing_policy_fails_a_link_and_caches_nothing(each_clang, source, lto):
    build = Build(each_clang, source.parent, {"policy": "gone.npz"})
    text = link_refusal(build, source, lto, "-Wl,--thinlto-cache-dir=cache")
    assert f"Cannot read the policy {build.folder / 'gone.npz'}" in text
    assert not list(build.folder.glob("cache/llvmcache-*"))


@pytest.mark.parametrize("flags", [("-flto", "-O0"), ("-flto", "-O1"), ("-flto=thin", "-O0")])
def test_a_link_that_does_not_inline_is_refused(each_clang, source, flags):
    build = Build(each_clang, source.parent, {"policy": PRETRAINED})
    assert "does not run the inliner" in link_refusal(build, source, *flags)


@pytest.mark.parametrize(
    "text", [None, "{", '{"version": 2}', '{"version": 1, "sed": 1}', '{"version": 1, "seed": "x"}']
)
def test_bad_settings_are_named(clang, source, text):
    build = Build(clang, source.parent, {})
    path = build.folder / "advisor.json"
    path.unlink()
    if text:
        path.write_text(text)
    assert str(path) in refusal(build, source)


def test_nobody_to_ask_and_nowhere_to_record_are_errors(clang, source):
    assert "Nobody answers" in refusal(Build(clang, source.parent, {"ask": "nobody"}), source)
    build = Build(clang, source.parent, {"records": source / "below a file"})
    assert "Cannot write the decision records" in refusal(build, source)


def test_a_repeated_flag_counts_once_and_two_policies_are_refused(each_clang, source):
    build = Build(each_clang, source.parent, {"policy": PRETRAINED})
    build.compile(source, *build.compile_flags).unlink()
    assert len(build.streams()) == 1
    other = Build(each_clang, source.parent, {})
    library = other.folder / "advisor.so"  # `compiler-rl flags` gives each policy a copy.
    shutil.copy(library.resolve(), other.folder / "copy").replace(library)
    assert "Two plugins" in refusal(build, source, *other.compile_flags)


def test_cut_records_are_named(clang, source):
    build = Build(clang, source.parent, {})
    build.compile(source)
    (path,) = build.folder.glob("records/*")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Error, match=f"{path} are damaged"):
        records.read(path.parent)
