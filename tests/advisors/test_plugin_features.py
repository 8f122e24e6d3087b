"""The features that the plugin reads from the IR."""

import numpy as np
import pytest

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
