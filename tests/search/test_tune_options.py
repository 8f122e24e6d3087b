"""The whole-build options that `tune` searches, stores and prints."""

import re
import shlex
import tomllib
import types

import pytest

from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.llvm import options
from compiler_rl.llvm.options import LATE, LINKER, OPTIMISER, Option
from compiler_rl.policy import locate, withdrawn
from compiler_rl.problems.inlining import Inlining
from compiler_rl.search.levers.inlining.search import Search
from compiler_rl.search.levers.options import candidates
from tests import support

# The first two save bytes in the shapes program, and the third costs some.
TABLE = """
candidate = [
  { name = "licm", stage = "late", flags = ["-disable-machine-licm"], likely = ["x86"] },
  { name = "collect", stage = "linker", flags = ["--gc-sections"] },
  { name = "eager", stage = "optimiser", flags = ["-inline-threshold=900"], likely = ["x86"] },
  { name = "unknown", stage = "late", flags = ["-no-such-option"] },
  { name = "broken", stage = "linker", flags = ["--script=absent"] },
  { name = "arm", stage = "late", flags = ["-no-such-option"], targets = ["thumb"] },
]
"""


@pytest.fixture
def tune(cli, tmp_path, monkeypatch):
    """Tunes with `TABLE`, and returns the stored options' names, stdout and stderr."""
    (tmp_path / "options.toml").write_text(TABLE)
    monkeypatch.setattr(candidates, "_TABLE", tmp_path / "options.toml")

    def run(program, *flags, status=0):
        paths = ("--data_path", program.corpus, "--output_path", tmp_path / "tuned")
        got, printed, said = cli("tune", *paths, "--num_iterations=1", "--noallocation", *flags)
        assert got == status, said
        stored = options.stored(locate.load(tmp_path / "tuned").metadata) if not got else ()
        return {each.name for each in stored}, printed, said

    return run


@pytest.mark.parametrize(
    ("lto", "route"), [("-fno-lto", "plugin"), ("-flto", "plugin"), ("-flto", "channel")]
)
def test_the_winners_are_stored_applied_and_printed(
    tmp_path, project, tune, collector, monkeypatch, lto, route
):
    monkeypatch.setenv("COMPILER_RL_ROUTE", route)
    program = project([lto])

    names, printed, said = tune(program)

    assert names == {"licm", "collect"}
    assert "this LLVM lacks: unknown." in said
    assert "Skipping the option broken" in said
    tuned = int(re.search(r"-> (\d+)", printed.replace(",", ""))[1])
    assert program.build(tmp_path / "tuned") == (tuned, program.output)
    monkeypatch.delenv("COMPILER_RL_ROUTE")
    score = Inlining().evaluate(
        open_corpus(program.corpus), locate.load(tmp_path / "tuned"), collector
    )
    assert score.policy_bytes == tuned

    pasted = dict(re.findall("^  (Compiles for size|The link): (.*)", printed, re.MULTILINE))
    flags = (shlex.split(pasted.get(each, "")) for each in ("Compiles for size", "The link"))
    alone, _ = program.build(None, *flags)
    assert tuned <= alone < program.plain_bytes
    assert f"Alone they make it {1 - alone / program.plain_bytes:.2%} smaller" in printed

    assert "would throw away" in tune(program, "--nooptions", status=2)[2]


def test_the_users_own_setting_stands(project, tune):
    program = project(["-mllvm", "-disable-machine-licm=false"], ["-Wl,--no-gc-sections"])

    names, _, said = tune(program)

    assert names == set()
    assert "that the build sets itself: licm, collect" in said


@pytest.mark.parametrize("how", ["section", "exclusion"])
def test_no_option_moves_guarded_code(tmp_path, clang, tune, how):
    place = '__attribute__((section(".ramfunc")))' if how == "section" else ""
    (tmp_path / "a.c").write_text(
        f"volatile int port; {place} void burn(int x) {{ port = x; port = port * x; port = 1; }}"
        "void first(int x) { burn(x); burn(2); }"
    )
    corpus = support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"])
    flags = ["--gin_bindings=Inlining.exclude=['burn']"] * (how == "exclusion")

    names, _, said = tune(types.SimpleNamespace(corpus=corpus.path), *flags)

    assert re.search(
        "Skipping options that (change calls, as|cannot be undone for) burn.* eager", said
    )
    assert "eager" not in names


def test_what_fails_the_users_check_is_not_stored(tmp_path, project, tune):
    program = project(["-flto"])
    (tmp_path / "expected").write_bytes(program.output)
    prints = f"{{program}} | cmp - {tmp_path}/expected"
    has_unused = "llvm-nm-22 {program} | grep -q _IO_stdin_used"

    _, _, refusal = tune(program, "--check_command", "echo no board; false", status=2)
    names, _, said = tune(program, "--check_command", f"{prints} && {has_unused}")

    assert "The plain build does not pass" in refusal and "no board" in refusal
    assert names == {"licm"}
    assert "Dropping the option collect" in said


def test_a_check_can_build_with_the_result(tmp_path, project, tune):
    check = f'cp -rT "$COMPILER_RL_POLICY" {tmp_path}/seen || true'

    tune(project([]), "--check_command", check)

    assert options.stored(locate.load(tmp_path / "seen").metadata)


def test_a_check_that_no_result_passes_is_named_as_the_cause(project, tune):
    check = 'test "$COMPILER_RL_POLICY" = default'
    said = tune(project([]), "--check_command", check, "--nooptions", status=1)[2]
    assert "Even the default's decisions do not pass the check: --check_command exited" in said


@pytest.mark.parametrize(
    ("stage", "flag", "users"),
    [
        (LATE, "-tail-merge-size=1", ["-mllvm", "--tail-merge-size=3"]),
        (LATE, "-enable-ipra", ["-Wl,-mllvm,-enable-ipra=0"]),
        (OPTIMISER, "-enable-pre=false", ["--plugin-opt=-enable-pre"]),
        (OPTIMISER, "-enable-pre=false", ["-mllvm=-enable-pre"]),
        (LINKER, "-O2", ["-O0"]),
        (LINKER, "--relax-gp", ["--no-relax-gp"]),
        (LATE, "-machine-outliner-reruns=2", ["-mno-outline"]),
    ],
)
def test_a_stored_option_yields_to_a_flag_that_the_user_adds(stage, flag, users):
    option = Option("name", stage, (flag,), unless=("-mno-outline",))
    assert flag in options.for_link([option], ["a.o", "-o", "a"], lto=True)
    assert options.for_link([option], ["a.o", *users], lto=True) == []


def test_every_shipped_candidate_is_well_formed_and_known_to_llvm(clang):
    table = candidates._TABLE.read_text()
    entries = tomllib.loads(table)["candidate"]
    known = "name why safe stage flags slow values first undo targets expected likely lto calls"
    known += " unless"
    assert all(each["why"] and each["safe"] and set(each) <= set(known.split()) for each in entries)
    assert all(each.get("first") in each.get("values", [None]) for each in entries)
    shipped = tuple(option for each in entries for option in candidates._options(each))
    assert withdrawn.options(shipped) == (shipped, ())
    assert len({each.name for each in shipped}) == len(shipped)
    assert [each.name for each in shipped if not candidates.exists(each, clang)] == []
    for triple in ("x86_64-pc-linux-gnu", "armv7em-none-eabi", "riscv32", "aarch64-none-elf"):
        assert any(each.likely for each in candidates.for_target(triple))


def test_decisions_that_lose_to_the_options_alone_are_not_the_result(project, tune, monkeypatch):
    def declining(search):  # As if the search had been misled into inlining nothing.
        tables = search.default_tables().items()
        return {name: {pair: [False] * 9 for pair in table} for name, table in tables}

    program = project(["-flto"])
    monkeypatch.setattr(Search, "tables", declining)

    names, printed, said = tune(program)

    assert "so inlining saves nothing yet" in said and names == {"licm", "collect"}
    saved, alone = re.findall(r"([\d.]+)% smaller", printed)
    assert saved == alone


def test_a_range_is_followed_for_as_long_as_the_image_shrinks(tmp_path, project, tune):
    # The padding outweighs the saving at the first value, and at the one below it.
    ranged = """candidate = [{ name = "align", stage = "late", first = 7, values = [0, 6, 7, 8],"""
    ranged += """ flags = ["-disable-machine-licm", "-align-all-functions={}"] }]"""
    (tmp_path / "options.toml").write_text(ranged)

    assert tune(project([]))[0] == {"align=0"}
