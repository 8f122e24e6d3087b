"""A link says when it does not give what a result recorded."""

import pytest

from compiler_rl.binary import loaded
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.stack import depth
from compiler_rl.llvm import options
from compiler_rl.llvm.options import LATE, Option
from compiler_rl.search.levers.options import candidates

CC = "compiler-rl-cc"
STRICT = {"COMPILER_RL_STRICT": "1"}
MAIN = "void work(void); void _start(void) { for (;;) work(); }"
WORK = "volatile int sink; void work(void) { volatile char line[16]; line[sink] = 3; sink = 1; }"
LINK = ["-fuse-ld=lld", "-nostdlib", "-static", "main.o", "work.o"]


@pytest.fixture
def build(sh, clang):
    """Compiles `names`, and links."""
    (sh.folder / "main.c").write_text(MAIN)
    (sh.folder / "work.c").write_text(WORK)

    def run(policy, *link_flags, names=("main.c", "work.c"), flags=(), output="app", **how):
        if names:
            sh(CC, clang.clang, "-Oz", "-mno-red-zone", *flags, "-c", *names, policy=policy)
        return sh(CC, clang.clang, *LINK, *link_flags, "-o", output, policy=policy, **how)

    return run


@pytest.fixture
def recorded(sh, clang, build, result):
    """A result for the program as it is now."""

    def record(output="app"):
        build("default")
        image, sources = Elf(sh.read("app")), ["main.c", "work.c"]
        sizes = {"flash": image.sizes().flash, "digest": loaded.digest(image)}
        stacks = depth.analyse(clang, sh.read("app")).summary()
        return result(
            images=[{"output": output, "sources": sources, **sizes}],
            stacks=[[output, entry, *numbers] for entry, numbers in stacks.items()],
            **({"outputs": [output], "sources": sources} if output else {}),
        )

    return record


def test_a_source_that_was_left_plain_is_named(sh, clang, build, recorded, always):
    tuned = recorded()
    assert not build(tuned, env=STRICT).stderr

    for other in ("default", always):
        build(other, names=["work.c"])
        assert "no code of work.c that was compiled with" in build(tuned, names=()).stderr
    assert build(tuned, names=(), env=STRICT, check=False).returncode == 2
    assert not (sh.folder / "app").exists()


def test_another_program_with_tuned_objects_gets_a_note(build, recorded):
    tuned = recorded()
    assert not build(tuned, names=(), output="first", env=STRICT).stderr
    assert "--target second" in build(tuned, output="second", env=STRICT).stderr
    assert not build(tuned, "-r", names=(), output="joined.o", env=STRICT).stderr


@pytest.mark.parametrize("hiding", ["-g", "-s", "-Wl,--oformat,binary,-Map=map"])
def test_a_larger_image_and_a_deeper_stack_are_told_apart(sh, build, recorded, hiding):
    tuned = recorded()
    assert not build(tuned, hiding, env=STRICT).stderr

    (sh.folder / "work.c").write_text(WORK.replace("[16]", "[64]"))
    deeper = build(tuned, hiding, names=["work.c"]).stderr
    assert "_start" in deeper and "flash" not in deeper and "compiler-rl shrink" in deeper
    assert sh.read("app").startswith(b"\x7fELF") == ("binary" not in hiding)

    (sh.folder / "work.c").write_text(WORK.replace("sink = 1;", "sink = 1; sink *= 77;"))
    larger = build(tuned, hiding, names=["work.c"], env=STRICT, check=False)
    assert larger.returncode == 2 and "bytes of flash" in larger.stderr
    assert "_start" not in larger.stderr and not (sh.folder / "app").exists()


def test_a_result_of_tune_knows_its_link_by_the_sources(sh, build, recorded):
    tuned = recorded(output="")
    (sh.folder / "work.c").write_text(WORK.replace("sink = 1;", "sink = 1; sink *= 77;"))

    assert not build(tuned, names=["main.c"]).stderr
    assert "work.c" in build(tuned, names=(), env=STRICT, check=False).stderr
    assert "bytes of flash" in build(tuned, names=["work.c"]).stderr


def test_an_older_result_is_held_to_its_size(build, result):
    assert "flash, not 9" in build(result(outputs=["app"], tuned_bytes=9)).stderr


def test_a_link_that_fails_keeps_its_own_status_and_words(build, recorded):
    failed = build(recorded(), "-Wl,--no-such-flag", check=False)
    assert failed.returncode == 1 and CC not in failed.stderr and "such-flag" in failed.stderr


def test_llvms_options_stay_out_of_a_link_with_other_bitcode(sh, cli, clang, build, result):
    aligning = Option("aligning", LATE, ("-align-all-functions=10",))
    settings = {"lto": "full", "sources_for_speed": ["work.c"], **options.as_metadata([aligning])}
    tuned = result(**settings)

    def is_aligned():
        return Elf(sh.read("app")).entry % 1024 == 0

    assert "cannot take" not in build(tuned, flags=["-flto"]).stderr and is_aligned()
    sh(clang.clang, "-O2", "-flto", "-c", "-xc", "-", "-o", "fast.o", stdin="int fast;")
    sh("ar", "rcS", "libfast.a", "fast.o")
    assert "cannot take" not in build(tuned, "libfast.a", names=()).stderr and is_aligned()

    said = build(tuned, "-ufast", "libfast.a", names=()).stderr
    assert "libfast.a(fast.o) was not compiled for size" in said and not is_aligned()
    assert build(tuned, "fast.o", names=(), env=STRICT, check=False).returncode == 2
    _, printed, said = cli("flags", "--policy_path", tuned, "--clang_path", clang.clang, "--link")
    assert "align-all" not in printed and "work.c is not compiled for size" in said


def test_the_x86_outliner_stays_out_of_a_link_with_landing_pads(build, result):
    shipped = {each.option.name: each.option for each in candidates.for_target("x86_64")}
    tuned = result(lto="full", **options.as_metadata([shipped["outline-long-sequences=16"]]))
    assert "cannot take" not in build(tuned, flags=["-flto"]).stderr

    said = build(tuned, "-v", names=["work.c"], flags=["-flto", "-fcf-protection"]).stderr

    assert "work.o was compiled with -fcf-protection" in said and "machine-outliner" not in said
