"""Bad input to the plugin is an error of the compiler that names the file, and never a crash."""

import io
import json
import shutil

import numpy as np
import pytest

from compiler_rl.advisors.plugin import records
from compiler_rl.advisors.plugin.policy import as_json
from compiler_rl.errors import Error, InputError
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


BAD_FILES = {
    "empty": (b"", "not a zip file"),
    "text": (b"<html>Not found</html>", "not a zip file"),
    "truncated": (GOOD[: len(GOOD) // 2], "not a zip file"),
    "headless": (GOOD[len(GOOD) // 2 :], "is damaged"),
    "flipped bit": (flipped(GOOD, len(GOOD) // 2), "Bad CRC-32"),
    "newer": (repacked(GOOD, {"version": 99}), "Upgrade compiler-rl"),
    "other kind": (repacked(GOOD, {"format": "compiler-rl checkpoint"}), "not a policy"),
    "other head": (repacked(GOOD, {"head": "gaussian"}), "two answers"),
    "no kernel": (repacked(GOOD, kernel1=None), "kernel1"),
    "bad inner network": (repacked(TUNED, network=np.uint8([1, 2])), "not a zip file"),
}


def converted(data, **changes):
    return json.dumps(json.loads(as_json(data, "policy")) | changes).encode()


BAD_POLICIES = {
    "empty": (b"", "is damaged"),
    "an archive": (GOOD, "is damaged"),
    "truncated": (converted(GOOD)[:1000], "is damaged"),
    "a list": (b"[]", "expected object"),
    "not Base64": (converted(GOOD, mean={"shape": [1], "base64": "?"}), "expected Base64"),
    "few numbers": (converted(GOOD, mean={"shape": [9], "base64": "AAAAAA=="}), "do not fill"),
    "few means": (converted(GOOD, mean={"shape": [1], "base64": "AAAAAA=="}), "wrong shape"),
    "other feature": (converted(GOOD, features=["luck"]), "does not supply: luck"),
    "no layers": (converted(GOOD, layers=[]), "does not fit"),
    "wrong shape": (converted(repacked(GOOD, kernel0=np.zeros((3, 3)))), "wrong shape"),
    "not finite": (converted(repacked(GOOD, bias2=np.float32([0, np.nan]))), "not finite"),
    "unsorted keys": (converted(repacked(TUNED, keys=np.int64([2, 1]))), "not ascending"),
    "few decisions": (converted(repacked(TUNED, decisions=np.uint8([]))), "one decision per key"),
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


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_never_reaches_the_plugin(kind):
    data, cause = BAD_FILES[kind]
    with pytest.raises(InputError, match=f"bad.npz.*{cause}"):
        as_json(data, "bad.npz")


def test_the_plugin_gets_the_same_however_numpy_stored_the_arrays():
    kernel = np.asfortranarray(np.load(PRETRAINED)["kernel0"], np.float64)
    other = repacked(GOOD, {"metadata": {"gain": np.nan}}, np.savez_compressed, kernel0=kernel)
    assert converted(other) == converted(GOOD)


@pytest.mark.parametrize("kind", BAD_POLICIES)
def test_a_bad_policy_is_named_with_its_fault(clang, source, kind):
    data, cause = BAD_POLICIES[kind]
    policy = source.with_name("bad.json")
    policy.write_bytes(data)
    text = refusal(Build(clang, source.parent, {"policy": str(policy)}), source)
    assert str(policy) in text
    assert cause in text


@pytest.mark.parametrize("level", ["-Oz", "-O2", "-O0"])
def test_a_missing_policy_fails_a_compile_at_every_level(each_clang, source, level):
    build = Build(each_clang, source.parent, {"policy": "gone.json"})
    assert f"Cannot read the policy {build.folder / 'gone.json'}" in refusal(build, source, level)


@pytest.mark.parametrize("lto", ["-flto=full", "-flto=thin"])
def test_a_missing_policy_fails_a_link_and_caches_nothing(each_clang, source, lto):
    build = Build(each_clang, source.parent, {"policy": "gone.json"})
    text = link_refusal(build, source, lto, "-Wl,--thinlto-cache-dir=cache")
    assert f"Cannot read the policy {build.folder / 'gone.json'}" in text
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
