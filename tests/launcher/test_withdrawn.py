"""Results of earlier releases, which hold options and passes that make wrong code."""

import json
import zlib

import pytest

from compiler_rl.llvm import options
from compiler_rl.llvm.options import LATE, LINKER, Option
from compiler_rl.policy import decisions, locate, withdrawn
from compiler_rl.policy.earlier import search as earlier
from compiler_rl.search.levers.options import candidates
from compiler_rl.storage import archive
from tests import support

SEARCH_V3 = support.ROOT / "tests/data/formats/tuned_v3/.search/search.npz"
SAFE = Option("no-machine-licm", LATE, ("-disable-machine-licm",))
MERGING = Option("less-unwind-data", LINKER, ("--lto-newpm-passes=mergefunc,lto<O2>,forceattrs",))
SHIPPED = {each.option.name: each.option for each in candidates.for_target("x86_64")}
OUTLINER = SHIPPED["outline-long-sequences=16"]
RECIPES = {"nested": ("pass:sink", "order:1"), "main": ("pass:simplifycfg<sink-common-insts>",)}

SOURCE = """
struct a { int x; } a, *volatile to_a = &a;
struct b { int x; } b, *volatile to_b = &b;
void set_a(struct a *, int), set_b(struct b *, int), fill(char *, int);
__attribute__((noinline)) int nested(int n) {
  char outer[n];
  { char inner[n + 1]; fill(inner, n); if (*inner) __builtin_trap(); fill(outer, n); }
  fill(outer, 1);
  return outer[n - 1];
}
int main(int n, char **v) {
  struct a *p = to_a; struct b *q = to_b;
  p->x = q->x = 1; set_a(to_a, 2); set_b(to_b, 3);
  return p->x + q->x + nested(n) != 5;
}
"""
SETTERS = """
struct a { int x; }; struct b { int x; };
void set_a(struct a *p, int x) { p->x = x; }
void set_b(struct b *p, int x) { p->x = x; }
__attribute__((weak)) void fill(char *p, int n) { while (n--) p[n] = 0; }
"""


def store(folder, chosen, recipes=decisions.NO_RECIPES):
    settings = {"route": "plugin", "needs_plugin": True, "lto": "full"}
    stored = decisions.Decisions(settings | options.as_metadata(chosen), recipes=recipes)
    folder.mkdir()
    (folder / decisions.FILE_NAME).write_text(decisions.encode(stored))
    return folder


@pytest.fixture
def build(sh, clang):
    (sh.folder / "a.c").write_text(SOURCE)
    (sh.folder / "b.c").write_text(SETTERS)

    def run(policy, *flags, **how):
        line = [clang.clang, "-Oz", "-fuse-ld=lld", *flags, "a.c", "b.c", "-o", "app"]
        return sh("compiler-rl-cc", *line, policy=policy, **how)

    return run


def test_an_old_result_builds_as_if_it_had_only_what_is_safe(sh, build):
    old = store(sh.folder / "old", [MERGING, SAFE], RECIPES)
    new = store(sh.folder / "new", [SAFE], {"main": RECIPES["main"]})
    assert "withdrawn" not in build(new, "-flto").stderr
    expected = sh.read("app")

    said = build(old, "-flto").stderr

    assert "less-unwind-data, pass:sink" in said and f"shrink --output_path {old}" in said
    assert sh.read("app") == expected
    sh("./app")
    refused = build(old, "-flto", env={"COMPILER_RL_STRICT": "1"}, check=False)
    assert refused.returncode and "withdrawn" in refused.stderr


def test_flags_leaves_them_out(tmp_path, cli, clang):
    old = store(tmp_path / "old", [MERGING, SAFE], RECIPES)
    command = ["flags", "--policy_path", old, "--clang_path", clang.clang, "--link"]

    _, printed, said = cli(*command, "--output_path", tmp_path / "out")

    assert SAFE.flags[0] in printed and "mergefunc" not in printed and "@" not in printed
    assert "compiler-rl shrink" in said
    (settings,) = (tmp_path / "out").rglob("advisor.json")
    assert "sink-common" in settings.read_text() and "pass:sink" not in settings.read_text()
    assert cli(*command, "--strict")[:2] == (2, "")


def test_neither_evaluate_nor_a_resumed_search_gets_them(tmp_path):
    loaded = locate.load(store(tmp_path / "old", [MERGING, SAFE], RECIPES))
    _, arrays = archive.unpack(SEARCH_V3.read_bytes(), SEARCH_V3, "compiler-rl tuning search", 3)
    stored = json.loads(zlib.decompress(arrays["search"])) | options.as_metadata([MERGING, SAFE])
    stored |= {"tried_options": [MERGING.name], "recipes": RECIPES}
    resumed = earlier.upgraded(stored)["levers"]

    assert options.stored(loaded.metadata) == options.stored(resumed["options"]) == (SAFE,)
    assert set(loaded.recipes) == set(resumed["allocation"]) == {"main"}
    assert not resumed["options"]["tried"]


def test_an_option_is_known_by_its_flags_and_not_its_name():
    old = (MERGING, OUTLINER._replace(unless=()), Option("harmless", LATE, ("-ifcvt-limit=0",)))
    new = (SHIPPED[MERGING.name], OUTLINER, SAFE._replace(name="merge-functions"))
    assert withdrawn.options([*old, *new]) == (new, old)


def test_branch_tracking_that_comes_after_tuning_stops_the_outliner(sh, build):
    tuned = store(sh.folder / "tuned", [OUTLINER])

    assert "left out" in build(tuned, "-fcf-protection").stderr
    assert "LTO cannot take" in build(tuned, "-fcf-protection=branch", "-flto").stderr
    refused = build(tuned, "-fcf-protection", env={"COMPILER_RL_STRICT": "1"}, check=False)

    assert refused.returncode and "compiler-rl shrink" in refused.stderr
    assert withdrawn.unfit([OUTLINER, SAFE], [], "x86_64-pc-windows-msvc") == [OUTLINER]
    assert not withdrawn.unfit([OUTLINER], ["-fcf-protection", "-fcf-protection=none"], "x86_64")
