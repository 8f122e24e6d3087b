"""A corpus that is extracted from a build with a policy is that of the plain build."""

import json

import pytest

from compiler_rl.corpus import policy_flags

SELECTOR = "-ml-inliner-model-selector=1f"
OPTIONS = [
    {"name": "tails", "stage": "late", "flags": ["-tail-merge-size=1", "-enable-ipra"]},
    {"name": "strings", "stage": "linker", "flags": ["-O2"]},
    {"name": "relro", "stage": "linker", "flags": ["-z", "norelro"]},
]


@pytest.fixture
def program(build):
    build.write("a.c", "int start(int x) { return x * x; }")
    build.sh("{cc} -Oz -flto -c a.c")
    return build


def stored(build, *compiles, link=""):
    """What the corpus holds for these flags, and what the command said."""
    build.entries.clear()
    for flags in compiles:
        build.record("a.c", f"-Oz -flto {flags}")
    status, said = build.extract(f"{{cc}} -flto -fuse-ld=lld -shared -Wl,-z,now a.o {link} -o app")
    assert status == 0, said
    corpus = build.corpus
    return (corpus.modules, corpus.load("a.c")[0].content, corpus.link.arguments), said


def test_the_options_that_tune_chose_go_with_the_plugin(program):
    (program.folder / "1f").mkdir()
    (program.folder / "1f" / "advisor.json").write_text(json.dumps({"options": OPTIONS}))
    compile_flags = "-mllvm=-tail-merge-size=1 -mllvm -enable-ipra -fpass-plugin=1f/advisor.so"
    link_flags = (
        "-Wl,-O2 -Wl,-z -Wl,norelro -Wl,-mllvm,-enable-ipra "
        f"-Wl,--load-pass-plugin={{here}}/1f/advisor.so -Wl,-mllvm,{SELECTOR}"
    )
    program.sh("{cc} -fuse-ld=lld -shared -nostdlib a.o -o app")

    found, said = stored(program, compile_flags, link=f"{compile_flags} {link_flags}")

    assert found == stored(program, "")[0]
    assert "Your link applies a policy" in said and "cannot be read" not in said
    own = policy_flags.removed(["-O2", *compile_flags.split()], program.folder)
    assert own.arguments == ["-O2"]  # For clang, that is not lld's flag.


def test_of_both_sides_of_the_launcher_the_users_counts(program):
    plugin = "-mllvm -enable-ipra -fpass-plugin=/gone/1f/advisor.so"
    channel = (
        "-mllvm -enable-ml-inliner=release -mllvm -inliner-interactive-channel-base=/gone/c "
        "-mllvm -ir-dump-directory=/gone"
    )
    plain = stored(program, "")[0]

    found, said = stored(program, plugin, "")
    assert found == plain and "cannot be read" not in said

    found, said = stored(program, channel)
    assert found == plain and "a.c applies a policy that cannot be read" in said


@pytest.mark.parametrize(
    "added",
    [
        "-Xlinker PLUGIN -Xlinker -mllvm -Xlinker SELECTOR",
        "-Wl,PLUGIN -Wl,-mllvm,SELECTOR",
        "PLUGIN --mllvm=SELECTOR",
        "-Xclang -fpass-plugin=/c/advisor.so -Xclang -mllvm -Xclang SELECTOR",
    ],
)
def test_every_spelling_goes(tmp_path, added):
    added = added.replace("PLUGIN", "--load-pass-plugin=/c/advisor.so").replace(
        "SELECTOR", SELECTOR
    )
    own = ["-fpass-plugin=mine.so", "-mllvm", "-print-before=inline"]
    assert policy_flags.removed([*own, *added.split(), "a.o"], tmp_path).arguments == [*own, "a.o"]


def test_a_users_own_model_keeps_its_flags(tmp_path):
    own = ["-mllvm", "-enable-ml-inliner=release", "-mllvm", "-ml-inliner-model-selector=arm"]
    assert policy_flags.removed(own, tmp_path).arguments == own
