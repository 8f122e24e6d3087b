"""A tuned answer is only used while its callee is much as it was when it was tuned."""

import pytest

from tests.plugin_support import Build

SOURCE = """
volatile int port;
#define FOUR port = 1; port = 2; port = 3; port = 4;
void fill(char *);
void configure(void) { char buffer[SIZE]; fill(buffer); FOUR FOUR FOUR INSIDE }
void start(void) { configure(); }
OUTSIDE
"""


def compile_with(clang, folder, settings, *flags, size=8, inside="", outside=""):
    (source := folder / "app.c").write_text(SOURCE)
    build = Build(clang, folder, settings)
    macros = (f"-DSIZE={size}", f"-DINSIDE={inside}", f"-DOUTSIDE={outside}")
    return build, build.run("-Oz", "-c", source, *macros, *flags, *build.compile_flags)


def test_debug_information_is_no_part_of_a_premise(each_clang, tmp_path):
    for flags in ((), ("-g",)):
        build, _ = compile_with(each_clang, tmp_path, {"defaults": True}, *flags)
        assert build.streams()[0].premises == {"configure": (1, 17, 8)}


@pytest.mark.parametrize(
    ("edit", "holds"),
    [
        ({"inside": "FOUR FOUR"}, True),
        ({"inside": "FOUR FOUR port = 5;"}, False),
        ({"size": 9}, False),
        ({"outside": "void wake(void) { configure(); }"}, False),
    ],
)
def test_without_its_premise_the_heuristic_decides(clang, tmp_path, edit, holds):
    table = {
        "by_callee": {"configure": True},
        "premises": [["compile", "configure", 1, 17, 8], ["link", "configure", 9, 99, 99]],
        "counts": {"compile app.c": 1},
    }
    settings = {"table": table, "records": None}
    _, said = compile_with(clang, tmp_path, settings, "-Rpass=inline", **edit)
    assert ("'configure' inlined" in said) == holds
    assert ("0 of its 1 tuned decisions" in said) != holds
