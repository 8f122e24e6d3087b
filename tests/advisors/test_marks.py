"""An object tells the link where its compile left the course of the plain build."""

import subprocess

import pytest

from compiler_rl.advisors import marks
from compiler_rl.advisors.marks import Departure, Mark
from tests.plugin_support import Build

SOURCE = """
volatile int port;
void large(void) { port = 1; port = 2; port = 3; port = 4; port = 5; port = 6; port = 7; port = 8; }
static void small(void) { port = 0; }
static void middle(void) { large(); }
void first(void) { middle(); }
void second(void) { small(); small(); }
int main(void) { return port; }
"""
TABLE = {"by_callee": {"large": True}}
DEPARTURES = (Departure("first", "middle", True), Departure("middle", "large", True))


@pytest.fixture
def source(tmp_path):
    (tmp_path / "app.c").write_text(SOURCE)
    return tmp_path / "app.c"


def loaded_bytes(clang, image):
    subprocess.run([clang.tool("llvm-objcopy"), "-O", "binary", image, f"{image}.bin"], check=True)
    return image.with_suffix(".bin").read_bytes()


@pytest.mark.parametrize("flag", ["-g", "-flto", "-flto=thin"])
def test_a_mark_is_found_in_an_archive_and_never_loaded(each_clang, source, flag):
    images = []
    for mark in (None, 'tuned "é"'):
        build = Build(each_clang, source.parent, {"table": TABLE, "mark": mark})
        made = build.compile(source, flag)
        archive = build.folder / "app.a"
        subprocess.run([each_clang.tool("llvm-ar"), "rc", archive, made], check=True)
        expected = [Mark(mark, "app.c", DEPARTURES)] if mark else []
        assert list(marks.find(archive.read_bytes())) == expected
        image = build.link([archive], flag, "-nostdlib", "-Wl,-e,main,--build-id=none")
        assert not list(marks.find(image.read_bytes()))
        images.append(loaded_bytes(each_clang, image))
    assert images[0] == images[1]


@pytest.mark.parametrize(
    ("flags", "exclude"),
    [
        ((), ["large"]),
        (("-O0",), []),
        (("-O0", "-flto"), []),
        (("-O2", "-fsanitize=address"), []),
        (("-O2", "-save-temps"), []),
    ],
)
def test_without_departures_there_is_still_a_mark(each_clang, source, flags, exclude):
    build = Build(each_clang, source.parent, {"table": TABLE, "mark": "m", "exclude": exclude})
    found = marks.find(build.compile(source, *flags).read_bytes())
    assert list(found) == [Mark("m", "app.c", ())]
