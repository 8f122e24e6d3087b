"""Recipes: `tune`'s choice of register allocation and passes for each function."""

import re
import shutil
import subprocess

import pytest

from compiler_rl.policy import locate
from compiler_rl.programs.executable import flash_bytes
from tests.project_support import Pressure


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto=full", "-flto=thin"])
def test_recipes_save_bytes_on_top_of_inlining_and_a_build_replays_them(tmp_path, clang, cli, lto):
    program = Pressure(tmp_path, clang, cli, [lto], ["-Wl,--gc-sections"])
    paths = ("--data_path", program.corpus, "--output_path", tmp_path / "tuned")

    assert cli("tune", *paths, "--num_iterations=4", "--nooptions")[0] == 0

    result = locate.load(tmp_path / "tuned")
    assert result.recipes and result.metadata["tuned_bytes"] < result.metadata["inlining_bytes"]
    assert program.build(tmp_path / "tuned") == (result.metadata["tuned_bytes"], program.output)
    assert "would throw away" in cli("tune", *paths, "--noallocation")[2]


def executed(program):
    """The instructions that cachegrind counts in the program's own functions."""
    counts = program.with_name("counts")
    tool = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
    subprocess.run([*tool, program], capture_output=True, check=True)
    own = re.findall(r"(?m)^fn=(?:mix|branchy|smooth)\n\d+ (\d+)", counts.read_text())
    return sum(map(int, own))


def test_tuning_for_speed_saves_the_instructions_that_it_reports(tmp_path, clang, cli):
    work = shutil.copytree(Pressure.FOLDER, tmp_path / "profiled")
    compiler = [clang.clang, "-O2", "-fprofile-generate", *Pressure.SOURCES]
    for command in (compiler, ["./a.out"]):
        subprocess.run(command, cwd=work, check=True, capture_output=True)
    merge = [clang.tool("llvm-profdata"), "merge", *work.glob("*.profraw"), "-o", work / "profile"]
    subprocess.run(merge, check=True)
    program = Pressure(tmp_path, clang, cli, ["-O2", f"-fprofile-use={work / 'profile'}"], [])
    image = program.work / "shapes"
    before = executed(image)
    paths = ("--data_path", program.corpus, "--output_path", tmp_path / "tuned")

    assert cli("tune", *paths, "--objective=speed", "--num_iterations=8")[0] == 0

    assert program.build(tmp_path / "tuned") == (flash_bytes(image), program.output)
    about = locate.load(tmp_path / "tuned").metadata
    reported = about["default_instructions"] - about["tuned_instructions"]
    assert reported > 500 and before - executed(image) == pytest.approx(reported, rel=0.25)
