"""The link that a corpus stores gives the user's image, after the build tree is gone."""

import json
import os
import shutil
import subprocess

import pytest

from compiler_rl.corpus.corpus import LINK, open_corpus
from compiler_rl.errors import InputError
from tests import support

FLAGS = "--target=thumbv7em-none-eabi -Oz -ffunction-sections"
SOURCES = {
    "main.c": "int fast(int), slow(int); volatile int io; void start() { io = slow(fast(io)); }",
    "fast.c": "extern volatile int io; int fast(int x) { while (x--) io = io * 3 + x; return io; }",
    "slow.c": "int slow(int x) { return x * x - 7; }",
}
OBJECTS = "main.o fast.o slow.o"
# Code for RAM is selected by the name of its file, so a file under another name stays in flash.
SCRIPT = """
SECTIONS {
  .ramcode 0x20000000 : AT(0x8000) { PATTERN(.text*) }
  .bss : { *(.bss*) }
  .text 0x1000 : AT(0x1000) { *(.text*) }
  /DISCARD/ : { *(.ARM.exidx*) }
}
"""


@pytest.fixture
def firmware(build):
    for name, text in SOURCES.items():
        build.write(name, text)
        build.record(name, FLAGS)
    build.sh(f"{{cc}} {FLAGS} -c {' '.join(SOURCES)}")
    return build


def relinked(corpus, clang, folder, *flags):
    """The path of the image that the stored link makes."""
    module, paths = corpus.load(LINK)
    command = module.link.stage(clang, paths, folder / "staged")
    subprocess.run([*command, *flags, "-o", folder / "relinked"], cwd=folder / "staged", check=True)
    return folder / "relinked"


def flat(clang, image):
    command = [clang.tool("llvm-objcopy"), "-O", "binary", image, "-"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def check_stored(build, link, modules=tuple(SOURCES)):
    """Extracts, deletes the project, and compares every loaded byte of the two images."""
    build.sh(link)
    image = (build.folder / "app").read_bytes()
    if is_elf := image.startswith(b"\x7fELF"):
        image = flat(build.clang, build.folder / "app")
    before = sorted(build.folder.parent.rglob("*"))

    status, said = build.extract(link)

    assert status == 0 and "Relinking reproduces" in said, said
    assert build.corpus.modules == modules
    assert {each.module for each in build.corpus.link.inputs} - {None} == set(modules)
    written = set(build.folder.parent.rglob("*")).difference(before)
    assert written == {build.folder / "compile_commands.json"}
    shutil.rmtree(build.folder.parent)
    flags = [] if is_elf else ["--oformat=binary"]
    again = relinked(build.corpus, build.clang, build.output.parent, *flags)
    assert (flat(build.clang, again) if is_elf else again.read_bytes()) == image
    return image


@pytest.mark.parametrize(
    ("prepare", "inputs", "pattern"),
    [
        (":", "fast.o", "fast.o"),
        (":", "{here}/fast.o", "{here}/fast.o"),
        ("mkdir ../obj && cp fast.o ../obj", "../obj/fast.o", "../obj/f*.o"),
        ("{ar} rcs libf.a fast.o", "-L{here} -lf", '"{here}/libf.a:fast.o"'),
        ("{ar} rcsT libf.a {here}/fast.o", "libf.a", "libf.a:*fast.o"),
        ("echo 'INPUT({here}/fast.o)' > more.ld", "more.ld", "{here}/fast.o"),
        ("{lld} -r fast.o -o part.o", "part.o", "part.o"),
    ],
)
def test_a_script_matches_the_names_that_it_matched_in_the_build(
    firmware, prepare, inputs, pattern
):
    firmware.write("image.ld", SCRIPT.replace("PATTERN", pattern))
    firmware.sh(prepare)

    image = check_stored(firmware, f"{{lld}} -e start -T image.ld main.o {inputs} slow.o -o app")

    assert len(image) > 0x7000  # The pattern matched, as something is loaded at 0x8000.


@pytest.mark.parametrize(
    ("prepare", "arguments"),
    [
        ("{lld} -r slow.o fast.o -o p.o && {ar} rcs p.a p.o", "main.o p.a"),
        (":", f"{OBJECTS} --oformat=binary"),
        (":", f"-rpath '' {OBJECTS}"),
        ("echo 'INCLUDE {here}/b' > a.ld; echo 'OUTPUT_FORMAT(binary)' >b", f"{OBJECTS} a.ld"),
        ("echo slow > order", f"--symbol-ordering-file {{here}}/order {OBJECTS}"),
        (
            "echo some text > blob && mv blob ..",
            f"{OBJECTS} -m armelf -b binary ../blob {{here}}/../blob",
        ),
        (
            "echo 'SEARCH_DIR({here}/lib)' > a.ld && mkdir lib && {ar} rcs lib/libs.a slow.o",
            "a.ld main.o fast.o -ls",
        ),
        (":", f"{OBJECTS} -s -Map app.map --dependency-file=app.d --why-extract=why"),
    ],
)  # fmt: skip
def test_other_ways_to_name_inputs_and_outputs(firmware, prepare, arguments):
    firmware.sh(prepare)
    check_stored(firmware, f"{{lld}} -e start {arguments} -oapp")


def test_a_link_that_gcc_drives(build):
    build.write("main.c", "int main(int count, char **words) { return words[count][0]; }")
    build.compile("main.c", "-Oz")
    (build.folder / "ld.lld").symlink_to(build.clang.tool("ld.lld"))
    check_stored(build, "gcc -B. -fuse-ld=lld -Wl,--build-id=none main.o -o app", ("main.c",))


def test_an_object_that_cannot_be_made_again_is_named(firmware):
    firmware.sh("{lld} -r --gc-sections -u slow fast.o slow.o -o part.o")
    firmware.sh("{objcopy} --rename-section .text.fast=.ramcode fast.o moved.o")
    link = "{lld} -e start main.o moved.o part.o -o app"
    firmware.sh(link)

    status, said = firmware.extract(link)

    assert status == 0 and "Relinking reproduces" in said
    assert "such as fast.c, whose functions reach the link inside moved.o" in said
    assert "fast.c" not in firmware.corpus.modules


def test_a_different_image_is_explained_by_section_and_function(firmware):
    link = f"{{lld}} -e start {OBJECTS} -o app"
    firmware.sh(link)
    firmware.write("slow.c", "extern volatile int io; int slow(int x) { return io * x - io; }")

    status, said = firmware.extract(link)

    assert status == 0 and "does NOT reproduce" in said
    assert ".text " in said and "Functions: slow " in said and "fast " not in said
    assert "such as slow.c, the build's object is not what the command makes" in said


def test_no_cause_is_given_that_is_not_known(firmware):
    firmware.sh(f"{{lld}} -e slow --gc-sections {OBJECTS} -o app")

    _, said = firmware.extract(f"{{lld}} -e start {OBJECTS} -o app")

    assert "does NOT reproduce" in said and "fast 0 -> " in said
    assert "the build's object" not in said and "newer than" not in said


def test_link_version_2(tmp_path, clang):
    """Its script puts the code of a partial link into RAM, by a name that starts with `..`."""
    corpus = open_corpus(support.ROOT / "tests" / "data" / "formats" / "link_v2")
    assert len(flat(clang, relinked(corpus, clang, tmp_path))) > 0x7000


@pytest.fixture
def sample(tmp_path):
    source = support.ROOT / "tests" / "data" / "formats" / "link_v2"
    return shutil.copytree(source, tmp_path / "sample")


def test_a_damaged_input_is_refused(sample):
    corpus = open_corpus(sample)
    os.truncate(sample / "link" / corpus.link.inputs[0].digest, 0)
    with pytest.raises(InputError, match="is damaged"):
        corpus.load(LINK)


@pytest.mark.parametrize(
    "edit",
    [
        {"directory": "../.."},
        {"directory": 3},
        {"arguments": None},
        {"inputs": [{"path": "a/../../b", "digest": "0" * 64}]},
        {"inputs": [{"path": "a", "digest": "../b"}]},
        {"inputs": [{"path": "a", "digest": "0" * 64, "member": 1}]},
        {"format_version": 3},
    ],
    ids=str,
)
def test_a_damaged_description_of_the_link_is_refused(sample, edit):
    path = sample / "link" / "link.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(InputError, match=r"link\.json"):
        _ = open_corpus(sample).link
