"""Which functions are blamed when one build's stack can get deeper than another's."""

import importlib.util
import subprocess

import pytest

from compiler_rl.binary.stack import depth
from compiler_rl.reports import depths
from tests import image_support, support
from tests.image_support import CORTEX_M4

_STEPS = {"*": "blx r0", "*!": "bx r0", "rom": "bl rom", "alloca": "sub sp, sp, r0"}


def assembly(text):
    """From lines as `name 16 callee * other!`: a frame, and calls. `!` marks a tail call.

    A name that starts with `&` has its address taken, and one that starts with `-` is static.
    """
    lines = [".syntax unified"]
    for name, size, *calls in map(str.split, text.split(";")):
        bare = name.lstrip("&-")
        lines += [f".data; .word {bare}"] * ("&" in name) + [f".globl {bare}"] * ("-" not in name)
        lines.append(f".text; .type {bare},%function; .thumb_func; {bare}: subw sp, sp, #{size}")
        tail = calls.pop() if calls and calls[-1].endswith("!") else None
        lines += [_STEPS.get(each, f"bl {each}") for each in calls]
        end = _STEPS.get(tail, f"b {tail[:-1]}") if tail else "bx lr"
        lines.append(f"addw sp, sp, #{size}; {end}; .size {bare},.-{bare}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def image(clang, tmp_path):
    def link(text):
        flags = ["--defsym=rom=0x30001"]
        return image_support.link(clang, tmp_path / "a", assembly(text), [CORTEX_M4], flags, ".s")

    return link


@pytest.fixture
def analyse(clang, image):
    return lambda text: depth.analyse(clang, image(text))


STRICT = {
    "a task that is not the deepest": (
        "_start 8 *; &small 16 leaf; &large 900; leaf 8",
        "_start 8 *; &small 16 leaf; &large 900; leaf 16",
        "leaf",
    ),
    "a chain that is not the deepest": (
        "_start 8 a b; a 16; b 900", "_start 8 a b; a 800; b 900", "",
    ),
    "the shallower way to an indirect call": (
        "_start 8 a b; a 16 call; b 900 call; call 8 *",
        "_start 8 a b; a 24 call; b 800 call; call 8 *",
        "a",
    ),
    "a tail call that is lost": ("_start 8 f; f 16 * *!", "_start 8 f; f 16 * *", "f"),
    "calls that are merged": ("_start 8 f; f 16 * * *!", "_start 8 f; f 16 * *!", ""),
    "what every path has saved": (
        "_start 8 a b; a 32 f; b 32 f; f 8 *", "_start 8 a b; a 16 f; b 16 f; f 24 *", "",
    ),
    "what one path has saved": (
        "_start 8 a b; a 32 f; b 32 f; f 8 *", "_start 8 a b; a 16 f; b 32 f; f 24 *", "f",
    ),
    "a task gets no credit": ("_start 99 *; &task 8", "_start 8 *; &task 16", "task"),
    "inlining that saves": ("_start 16 f; f 16 *", "_start 24 *", ""),
    "inlining under another call": ("_start 16 f *; f 16 *", "_start 24 * *", "_start"),
    "inlining at one of two calls": (
        "_start 16 f f; f 16 g; g 8 *", "_start 16 f g; f 16 g; g 8 *", "",
    ),
    "a call that is no longer inlined": (
        "_start 16 f g; f 16 g; g 8 *", "_start 16 f f; f 16 g; g 8 *", "_start",
    ),
    "a pointer that is no longer resolved": (
        "_start 16 * f; &f 64", "_start 16 * apply; -apply 0 *!; &f 64", "_start",
    ),
    "a buffer inlined into a recursion": (
        "_start 8 walk; walk 8 show walk; show 512", "_start 8 walk; walk 520 walk", "walk",
    ),
    "a turn cannot spend a saving": (
        "_start 900 walk; walk 8 walk", "_start 8 walk; walk 16 walk", "walk",
    ),
    "bytes that move within a turn": (
        "_start 8 a; a 32 b; b 8 a", "_start 8 a; a 16 b; b 24 a", "",
    ),
    "the cheaper of two cycles": (
        "_start 8 a; a 8 b c; b 8 a; c 900 a", "_start 8 a; a 8 b c; b 16 a; c 800 a", "b",
    ),
    "a first turn that is no longer inlined": (
        "_start 48 b *; a 8 b *; b 16 a", "_start 48 a; a 16 a *", "_start a",
    ),
    "the last turn": ("_start 8 a; a 8 b; b 64 a", "_start 8 a; a 64 a", "a"),
    "the last turn through a pointer": ("_start 8 *; &a 8 b; b 64 *", "_start 8 *; &a 64 *", "a"),
    "a leaf below a recursion": (
        "_start 8 big a; big 900; a 8 leaf a; leaf 8",
        "_start 8 big a; big 900; a 8 leaf a; leaf 16",
        "leaf",
    ),
    "a loop that became a recursion": ("_start 900 a; a 64", "_start 8 a; a 8 a", "a"),
    "a call outside the image": (
        "_start 8 big a; big 900; a 8 rom", "_start 8 big a; big 900; a 16 rom", "a",
    ),
    "a leaf on top of an alloca": (
        "_start 8 big a; big 900; a 8 alloca leaf; leaf 8",
        "_start 8 big a; big 900; a 8 alloca leaf; leaf 16",
        "leaf",
    ),
    "outlined code is its caller's": (
        "_start 8 a b; a 8 OUTLINED_FUNCTION_0; b 16 *; -OUTLINED_FUNCTION_0 0 *!",
        "_start 8 a b; a 8 *; b 16 OUTLINED_FUNCTION_0; -OUTLINED_FUNCTION_0 8 *",
        "b",
    ),
    "namesakes under other suffixes": (
        "_start 8 *; &-f.1 8; &-f.2 64", "_start 8 *; &-f.2 8; &-f.llvm.7 64", "",
    ),
    "the shallower namesake": (
        "_start 8 *; &-f.1 8; &-f.2 64", "_start 8 *; &-f.2 16; &-f.3 64", "f",
    ),
    "a callee that only one build has": (
        "_start 32 leaf; leaf 8", "_start 16 f; -f 24 leaf; leaf 8", "_start",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("plain", "tuned", "blamed"), STRICT.values(), ids=STRICT)
def test_no_growth_is_allowed(analyse, plain, tuned, blamed):
    plain, tuned = analyse(plain), analyse(tuned)
    assert tuned.too_deep(plain, 0) == set(blamed.split())
    assert not plain.too_deep(plain, 0) and not tuned.too_deep(tuned, 0)


def test_the_allowance_is_spent_once_and_that_of_a_turn_in_each(analyse):
    program = "_start {} a *; a {} b; b {} a; &callback {} leaf *; leaf {}"
    plain = analyse(program.format(8, 8, 8, 8, 8))

    def blamed(*growth):
        return analyse(program.format(*(8 + each for each in growth))).too_deep(plain, 1000, 100)

    assert not blamed(600, 60, 40, 100, 300)
    assert blamed(0, 60, 44, 0, 0) == {"a"}
    assert blamed(0, 0, 0, 104, 0) == {"callback"}
    assert blamed(600, 0, 0, 0, 404) == {"leaf"}
    assert blamed(1004, 0, 0, 0, 0) == {"_start"}


def test_a_summary_shows_what_an_edit_has_deepened(analyse):
    program = "_start 8 big a; big 900; a {} *; &task 8 big walk; walk {} walk; &other {}"
    plain = analyse(program.format(8, 8, 8))
    summary = plain.summary()
    assert summary == {"_start": [908, 16, 0], "task": [908, 0, 8], "other": [8, 0, 0]}
    assert plain.outgrown(summary) == []
    assert analyse(program.format(16, 24, 32) + "; &new 2000; &modest 40").outgrown(summary) == [
        "the stack of _start at an indirect call grew from 16 to 24 bytes",
        "the stack of new grew from 908 to 2,000 bytes",
        "one turn of a recursion under task grew from 8 to 24 bytes",
        "the stack of other grew from 8 to 32 bytes",
    ]


def test_the_table_is_short_and_hides_no_growth(clang, image):
    tasks = "".join(f"; &job{number} {100 + 8 * number}" for number in range(20))
    program = "_start 8 big walk call; big 900; walk {} walk; call {} *; &small {}" + tasks
    found = depths.compare(clang, image(program.format(8, 8, 8)), image(program.format(72, 24, 16)))
    assert [row[:3] for row in found.rows()] == [
        ("stack of _start", "908+", "908+"),
        *((f"stack of job{n}", str(100 + 8 * n), str(100 + 8 * n)) for n in (19, 18, 17)),
        ("stack of small", "8", "16"),
        ("frame of walk per turn of its recursion", "8", "72"),
        ("frame of call at an indirect call", "8", "24"),
    ]
    document = found.as_json("old", "new")
    assert [each["entry"] for each in document["stack_depths"]] == ["_start", "(through pointers)"]
    assert len(document["stack_entries"]) == 22 and len(document["stack_rises"]) == 2


def test_static_namesakes_are_told_apart_by_their_file(clang, tmp_path):
    def analyse(sizes, order):
        for name, size in sizes.items():
            text = f"static void task(void) {{ FRAME({size}); }} void *{name} = task;"
            image_support.link(clang, tmp_path / name, text)
        link = [clang.tool("ld.lld"), *(f"{name}.o" for name in order), "-o", "both"]
        subprocess.run(link, cwd=tmp_path, check=True, capture_output=True)
        return depth.analyse(clang, (tmp_path / "both").read_bytes())

    plain = analyse({"a": 16, "b": 400}, "ab")
    assert not analyse({"a": 16, "b": 400}, "ba").too_deep(plain, 0)
    assert analyse({"a": 400, "b": 16}, "ba").too_deep(plain, 0) == {"task"}


def test_a_painted_stack_that_grows_is_blamed(clang):
    spec = importlib.util.spec_from_file_location("stacks", support.ROOT / "benchmarks/stacks.py")
    stacks = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(stacks)
    # Each processor, and each kind of LTO.
    outcomes = [each for seed in (0, 5, 14, 3) for each in stacks.check_inlining(clang, seed)]
    assert [each for each in outcomes if each.startswith(stacks.FAULT)] == []
    assert {stacks.CAUGHT, stacks.PASSED, stacks.EXACT} <= set(outcomes)


@pytest.mark.parametrize(("second", "blamed"), [("g 0 f!", set()), ("g 8 f", {"g"})])
def test_a_jump_to_a_former_twin_is_no_recursion(clang, tmp_path, analyse, second, blamed):
    folded = assembly("_start 8 f g; f 16") + ".globl g; .thumb_set g, f\n"
    plain = image_support.link(clang, tmp_path / "b", folded, [CORTEX_M4], [], ".s")

    tuned = analyse(f"_start 8 f g; f 16; {second}")

    assert tuned.too_deep(depth.analyse(clang, plain), 0) == blamed
