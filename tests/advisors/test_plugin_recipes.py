"""The steps of a recipe that steer the back end, exemptions, and snapshots."""

import pytest

from compiler_rl.binary.size import parts
from compiler_rl.llvm.options import mllvm
from tests import plugin_support

FUNCTION = """
int @(int *to, const int *from, int count, int x) {
  for (int i = 0; i < count; i++) {
    if (from[3 * i] > x) other(&to[i + 9], 123456789);
    else if (from[3 * i + 1]) to[i] = x * from[3 * i + 2];
    else x = other(to, x + count);
  }
  return x;
}
"""
# A step, and the options that have its effect on a whole module.
LIKE = {
    "skip:block-placement": ["-disable-block-placement"],
    "skip:loop-reduce": ["-disable-lsr"],
    "skip:early-machinelicm": ["-disable-machine-licm"],
    "set:misched-prera-direction=topdown": ["-misched-prera-direction=topdown"],
}
TARGET = ("--target=riscv32-none-elf", "-march=rv32imac", "-mno-outline", "-ffunction-sections")


def source(folder, *names):
    path = folder / f"{names[0]}.c"
    path.write_text("int other(int *, int);" + "".join(FUNCTION.replace("@", n) for n in names))
    return path


@pytest.fixture
def shapes(clang, tmp_path):
    """A checksum of the code of each of three equal functions."""

    def compile_with(settings=None, options=()):
        build = plugin_support.Build(clang, tmp_path, settings and {"table": {}, **settings})
        made = build.compile(source(tmp_path, "a", "b", "c"), *TARGET, *mllvm(*options))
        return [part.shape for part in parts.read(made.read_bytes()).values()]

    return compile_with


@pytest.mark.parametrize("step", LIKE)
def test_a_step_does_for_one_function_what_its_option_does_for_all(shapes, step):
    (usual, *_), (other, *_) = shapes(), shapes(options=LIKE[step])
    assert shapes({"recipes": {"b": [step]}}) == [usual, other, usual] and usual != other


def test_an_exempt_function_is_made_without_the_options(shapes):
    options = [*[each for flags in LIKE.values() for each in flags][:3], "-enable-misched=false"]
    steps = [*[each.replace("skip:", "run:") for each in LIKE][:3], "set:enable-misched=true"]
    (usual, *_), (other, *_) = shapes(), shapes(options=options)

    found = shapes({"exemption": {"functions": ["b"], "steps": steps}, "exclude": ["b"]}, options)

    assert found == [other, usual, other]


def test_a_guarded_function_gets_no_step(shapes):
    assert shapes({"recipes": {"b": [*LIKE, "attr:optsize"]}, "exclude": ["b"]}) == shapes()


def test_an_unknown_option_is_named(clang, tmp_path):
    build = plugin_support.Build(clang, tmp_path, {"recipes": {"a": ["set:no-such-thing=1"]}})
    said = build.run("-Oz", *build.compile_flags, "-c", source(tmp_path, "a"), status=1)
    assert "no-such-thing" in said


def linked(clang, folder, objects, *flags, **settings):
    build = plugin_support.Build(clang, folder, {"table": {}, **settings})
    return build.link(objects, "-shared", "-nostdlib", *flags).read_bytes()


@pytest.fixture
def thin_objects(clang, tmp_path):
    build = plugin_support.Build(clang, tmp_path)
    names = [[f"f{module}_{n}" for n in range(12)] for module in range(6)]
    return [build.compile(source(tmp_path, *each), "-flto=thin", "-fPIC") for each in names]


RECIPES = {
    f"f{module}_{n}": [*list(LIKE)[n % 4 :], f"set:csuses-threshold={n % 2}", f"order:{n}"]
    for module in range(6)
    for n in range(module, 12, 2)
}


def test_any_number_of_jobs_gives_the_same_bytes(clang, tmp_path, thin_objects):
    images = {
        linked(clang, tmp_path, thin_objects, f"-Wl,--thinlto-jobs={jobs}", recipes=RECIPES)
        for jobs in (1, 2, 6, 6, 6)
    }
    assert len(images) == 1 and linked(clang, tmp_path, thin_objects) not in images


def test_a_snapshot_stands_in_for_the_optimiser(clang, tmp_path, thin_objects):
    (kept := tmp_path / "kept").mkdir()
    linked(clang, tmp_path, thin_objects, snapshots=kept)
    expected = linked(clang, tmp_path, thin_objects, recipes=RECIPES)
    build = plugin_support.Build(clang, tmp_path, {"recipes": RECIPES, "snapshots": kept})

    image = build.link(thin_objects, "-shared", "-nostdlib")

    assert image.read_bytes() == expected and not build.streams()
    assert len(list(kept.iterdir())) >= len(thin_objects)


def test_a_snapshot_keeps_its_comdats(clang, tmp_path):
    (tmp_path / "a.cpp").write_text(
        "inline int &count() { static int n; return n; } auto use = count; int f() { return 1; }"
    )
    (kept := tmp_path / "kept").mkdir()

    def compiled():
        build = plugin_support.Build(clang, tmp_path, {"recipes": RECIPES, "snapshots": kept})
        return build.compile(tmp_path / "a.cpp").read_bytes()

    first = compiled()
    assert b".group" in first and compiled() == first
