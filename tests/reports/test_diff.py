"""`compiler-rl diff`, and the budgets and stack depths of `evaluate`."""

import json
import subprocess
import sys
import types

import pytest

import compiler_rl
from compiler_rl.binary.elf import Elf
from compiler_rl.cli import main
from compiler_rl.errors import InputError
from compiler_rl.reports import diff, symbol_sizes
from compiler_rl.scoring.budget import Budget, Footprint
from tests import image_support, support
from tests.image_support import CORTEX_M4

SOURCE = """
volatile int port; char pool[SIZE]; int filled[SIZE] = {1}; __thread int own[SIZE];
struct Set {};
template <class T> APART void fill(T) { FRAME(SIZE); USE(TEXT); }
APART int operator|(Set, Set) { return port + EXTRA; }
APART int twin_a() { return port * 3 + 1; }
APART int twin_b() { return port * 3 + TWIN; }
char odd[SIZE] asm("a`b<i>|c\\x1b") = {1};
extern "C" void _start() { fill(1); port = (Set() | Set()) + twin_a() + twin_b(); }
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory, clang):
    folder = tmp_path_factory.mktemp("images")
    for name, settings in (
        ("old", ["-DSIZE=16", '-DTEXT="short"', "-DEXTRA=0", "-DTWIN=1"]),
        ("new", ["-DSIZE=400", '-DTEXT="a longer text"', "-DEXTRA=port", "-DTWIN=2"]),
    ):
        flags = [CORTEX_M4, "-fno-exceptions", "-mno-outline", *settings]
        image_support.link(clang, folder / name, SOURCE, flags, ["--icf=all"], ".cpp")
    return folder / "old", folder / "new"


def test_the_library_gives_what_the_command_prints(cli, images):
    status, out, said = cli("diff", *images, "--format=json", "--max_growth=16")

    result = compiler_rl.diff(*images, max_growth=16)

    assert result.as_json() == json.loads(out)
    assert result.new.flash - result.old.flash == sum(row.flash_growth for row in result.rows) > 16
    with pytest.raises(compiler_rl.Error, match="over --max_growth") as raised:
        result.check()
    assert status == 1 and str(raised.value) in said
    compiler_rl.diff(*reversed(images), max_growth=16).check()
    with pytest.raises(InputError, match="no format 'html'"):
        result.describe("html")


def test_the_rows_add_up_to_what_llvm_size_says(cli, clang, images):
    status, out, _ = cli("diff", *images, "--format", "json")
    result = json.loads(out)
    rows = {row["name"]: row for row in result["symbols"]}
    every = symbol_sizes.compare(*(Elf(path.read_bytes()) for path in images))
    sizes = subprocess.check_output([clang.tool("llvm-size"), *images], text=True).splitlines()

    assert (status, result["format_version"]) == (0, 1)
    for side, line in zip(("old", "new"), sizes[1:], strict=True):
        text, data, bss = map(int, line.split()[:3])
        assert result[side] == {"flash": text + data, "ram": data + bss}
        assert sum(getattr(row, f"{side}_flash") for row in every) == text + data
        assert sum(getattr(row, f"{side}_ram") for row in every) == data + bss
    assert [*rows["filled"].values()] == ["filled", "variable", 64, 1600, 64, 1600]
    assert [*rows["pool"].values()][2:] == [0, 0, 16, 400]
    assert [*rows["own"].values()][2:] == [0, 0, 64, 1600]
    assert rows[".rodata"]["new_flash"] - rows[".rodata"]["old_flash"] == 8
    assert "twin_a()" not in rows and rows["twin_b()"]["old_flash"] == 0  # They were folded.
    (stack,) = result["stack_depths"]
    assert stack["new"]["bytes"] - stack["old"]["bytes"] == 400 - 16

    sample = json.loads((support.ROOT / "tests/data/formats/diff_v1.json").read_text())
    assert sample.keys() <= result.keys() and sample["symbols"][0].keys() <= rows["pool"].keys()
    assert sample["stack_depths"][0]["new"].keys() <= stack["new"].keys()


def test_names_stay_text_in_markdown(cli, images):
    status, out, _ = cli("diff", "--format=markdown", *images, "--max_ram=1K")
    assert status == 1 and out.startswith("**Over budget.** RAM")
    assert "\n| `operator\\|(Set, Set)` | " in out
    assert "\n| `` a`b<i>\\|c\\x1b `` | 16 | 400 | +384 | +384 |\n" in out


def test_a_budget_is_met_to_the_byte(cli, images):
    old, new = (Elf(path.read_bytes()) for path in images)
    flash, growth = new.sizes().flash, new.sizes().flash - old.sizes().flash
    limits = {"max_flash": flash, "max_ram": new.ram_bytes(), "max_growth": growth}

    status, out, _ = cli("diff", *images, *(f"--{k}={v}" for k, v in limits.items()))
    assert status == 0 and f"{growth:+,}" in out.partition("all that changed")[2]
    status, _, err = cli("diff", *images, *(f"--{k}={v - 1}" for k, v in limits.items()))
    assert status == 1 and all(f"1 byte over --{flag}" in err for flag in limits)


def test_the_units_of_a_budget():
    budget = Budget.parse("1.5M", "0x10k", "0.7%")
    assert (budget.max_flash, budget.max_ram) == (3 << 19, 16 << 10)
    assert not budget.excesses(Footprint(1000, 0), Footprint(1007, 0))
    assert budget.excesses(Footprint(1000, 0), Footprint(1008, 0))
    assert Budget.parse(None, None, "0").excesses(Footprint(1, 0), Footprint(2, 0))
    for wrong in ("", "lots", "5%", "-1", "1,5K", "2G"):
        with pytest.raises(InputError, match="--max_flash"):
            Budget.parse(wrong, None, None)


def test_a_stripped_image_is_compared_by_section(clang, images, tmp_path):
    subprocess.run([clang.tool("llvm-strip"), images[1], "-o", tmp_path / "bare"], check=True)
    found = diff.compare(diff.Side(images[0]), diff.Side(tmp_path / "bare"))
    assert {row.kind for row in found.rows} == {symbol_sizes.Kind.SECTION}
    assert sum(row.flash_growth for row in found.rows) == found.new.flash - found.old.flash
    assert "The new image is stripped" in found.notes[0] and not found.stacks


def test_a_wrong_file_is_named(cli, images, tmp_path):
    (tmp_path / "a.hex").write_text(":00000001FF\n")
    (tmp_path / "cut").write_bytes(images[0].read_bytes()[:200])
    for name, cause in (("a.hex", "not an ELF"), ("cut", "damaged"), ("none", "No such file")):
        status, out, err = cli("diff", images[0], tmp_path / name)
        assert (status, out) == (2, "") and str(tmp_path / name) in err and cause in err
    assert "diff OLD NEW" in cli("diff", images[0])[2]


def test_words_after_two_dashes_reach_the_command_untouched(cli, monkeypatch):
    seen = []
    command = types.SimpleNamespace(
        POSITIONAL=True, define_flags=lambda values: None, run=lambda _, words: seen.extend(words)
    )
    monkeypatch.setitem(main.COMMANDS, "wrap", "")
    monkeypatch.setitem(sys.modules, "compiler_rl.cli.wrap", command)
    words = ["make", "-h", "--flagfile=x", "--", ""]
    assert cli("wrap", "first", "--", *words)[0] == 0
    assert seen == ["first", *words]
    assert "unexpected argument '-h'" in cli("doctor", "--", "-h")[2]


def test_evaluate_shows_stack_depth_and_checks_a_budget(cli, clang, tmp_path, never, corpus):
    (tmp_path / "a.c").write_text(
        image_support.PRELUDE + "void (*volatile hook)(void);\n"
        "static void helper(void) { FRAME(512); }\n"
        "void _start(void) { { FRAME(512); } helper(); hook(); USE(0); }\n"
    )
    line = f"{clang.clang} {CORTEX_M4} -Oz -c a.c"
    link = f"{clang.tool('ld.lld')} a.o -o a"
    entry = {"directory": ".", "file": "a.c", "command": line}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    subprocess.run(f"{line} && {link}", shell=True, cwd=tmp_path, check=True)
    flags = ["--output_path", tmp_path / "corpus", "--link_command", link, "--num_workers=1"]
    assert cli("extract_corpus", "--compile_commands", tmp_path, *flags)[0] == 0

    flags = ["--policy_path", never, "--num_workers=1", "--max_growth=0"]
    written = tmp_path / "result.json"
    status, out, err = cli(
        "evaluate", "--data_path", tmp_path / "corpus", *flags, "--json", written
    )

    (score,) = json.loads(written.read_text())["programs"]
    (start,) = score["stack_depths"]
    assert 512 <= start["default"]["bytes"] < 1024 <= start["policy"]["bytes"]
    assert [link["function"] for link in start["policy"]["chain"]] == ["_start", "helper"]
    assert f"{start['policy']['bytes']:,}+" in out and "indirect call in _start" in out
    assert "helper" in out.partition("deepest chain")[2]
    growth = score["policy_bytes"] - score["default_bytes"]
    assert status == 1 and f"{growth} bytes over --max_growth" in err

    status, _, err = cli("evaluate", "--data_path", corpus.path, *flags)
    assert status == 2 and "without its link" in err
