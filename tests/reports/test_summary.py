"""The gain by lever that a result's settings give."""

import shutil

import pytest

from compiler_rl.reports import summary, tuned_page
from compiler_rl.search.folder import Folder
from tests import support

FORMATS = support.ROOT / "tests/data/formats"


def test_the_levers_are_those_that_the_result_lists():
    settings = {"default_bytes": 200, "a_bytes": 180, "tuned_bytes": 150, "levers": ["a", "b"]}
    described = summary.describe(summary.Summary(settings, (), ()))
    assert described == "Flash is 25.00% smaller: a 10.00%, b 15.00%."


@pytest.mark.parametrize(("sample", "by_options"), [("tuned_v1", 0), ("tuned_v3", 154)])
def test_an_earlier_result_lists_none(tmp_path, clang, sample, by_options):
    found = summary.read(Folder(shutil.copytree(FORMATS / sample, tmp_path / sample)), clang)
    rest = found.settings["default_bytes"] - found.settings["tuned_bytes"] - by_options
    assert found.levers() == {"options": by_options, "inlining": rest, "allocation": 0}


def test_a_result_that_saves_nothing_has_no_levers(tmp_path):
    settings = {"default_bytes": 200, "tuned_bytes": 200, "plain": True}
    found = summary.Summary({**settings, "program": "a", "llvm_version": "22"}, (), ())
    assert summary.describe(found).startswith("Flash is 0.00% smaller.\n")
    assert "Gain by lever" not in tuned_page.write(Folder(tmp_path), found).read_text()
