"""The commands that the manual gives a newcomer, run by bash on a small CMake project."""

import re

import pytest

from compiler_rl.programs.executable import flash_bytes
from tests import support

PROJECT = """\
cmake_minimum_required(VERSION 3.21)
project(shapes CXX)
add_executable(app gaps.cpp hull.cpp main.cpp walk.cpp)
"""


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/your-project.md", "tests/data/formats/your-project_v1.md"],
    ids=["README", "manual", "first release"],
)
def test_the_commands_give_a_smaller_program_that_prints_the_same(sh, page):
    (sh.folder / "CMakeLists.txt").write_text(PROJECT)
    plain_build, *rest = re.findall(r"(?s)```sh\n(.*?)```", (support.ROOT / page).read_text())
    sh("bash", "-ec", plain_build)
    plain, printed = flash_bytes(sh.folder / "build" / "app"), sh("build/app").stdout

    briefly = re.sub(r"--minutes \d+", "--num_iterations 2 --nooptions", "".join(rest))
    sh("bash", "-ec", briefly)

    assert flash_bytes(sh.folder / "build" / "app") < plain
    assert sh("build/app").stdout == printed != ""
