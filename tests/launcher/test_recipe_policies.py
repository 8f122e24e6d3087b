"""A network for recipes in a real build: alone, beside another, and in `pretrained-size`."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from compiler_rl.binary.elf import Elf

CC, SIZE, RECIPES = "compiler-rl-cc", "pretrained-size", "pretrained-recipes"
WORK = "for (int i = 0; i < n; ++i) {{ out[3 * i] = in[i] * {0} + 70000; note(i, {0}); }} " + (
    "a = b * c + 11; b = c * a - 13; c = (a ^ b) + 17; a += b / 19; " * 2
)
SOURCES = {
    "work.c": "extern volatile int a, b, c; void note(int, int);\n"
    + "".join(
        f"__attribute__((noinline)) void work{n}(int *out, int *in, int n) "
        f"{{ {WORK.format(1000 + n // 2)} {'a = 1;' * (n // 3)} }}\n"
        for n in range(6)
    ),
    "app.c": """
        #include <stdio.h>
        volatile int a = 1, b = 2, c = 3;
        typedef void Work(int *, int *, int);
        Work work0, work1, work2, work3, work4, work5;
        Work *volatile all[] = {work0, work1, work2, work3, work4, work5};
        __attribute__((noinline)) void note(int i, int k) { a = b = c = (i + k) % 7; }
        int main(void) {
          int in[] = {5, 6, 7}, out[9];
          for (int i = 0; i < 6; ++i) all[i](out, in, 3), printf("%d %d\\n", out[6], a);
          printf("%d\\n", all[0] == all[1]);
        }
    """,
    "ram.ld": "SECTIONS { .ram : { *(.text.work2) } } INSERT AFTER .text;",
}
LINK = ("-fuse-ld=lld", "-Wl,--gc-sections", "work.o", "app.o", "-o", "app")


@pytest.fixture
def build(sh, clang):
    for name, text in SOURCES.items():
        (sh.folder / name).write_text(text)

    def build(*flags, launcher=(CC,), linking=(), **how):
        line = [*launcher, clang.clang, "-Oz", "-fwrapv", "-ffunction-sections", *flags]
        sh(*line, "-c", "work.c", "app.c", **how)
        done = sh(*line, *LINK, *linking, **how)
        return done if done.returncode else Elf(sh.read("app"))

    return build


def has_outlined_code(image):
    return any(name.startswith("OUTLINED") for name in image.function_names())


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto", "-flto=thin"])
def test_pretrained_size_gives_a_smaller_program_by_either_way(sh, cli, build, clang, lto):
    plain = build(lto, launcher=())
    printed = sh("./app").stdout
    compiling, linking = (
        shlex.split(cli("flags", "--policy_path", SIZE, "--clang_path", clang.clang, *more)[1])
        for more in ((), ("--link",))
    )

    launched = build(lto, policy=SIZE, linking=["-Wl,--thinlto-jobs=2"])

    assert sh("./app").stdout == printed
    assert launched.sizes().flash < plain.sizes().flash - 200
    assert has_outlined_code(launched) or lto != "-fno-lto"
    assert any(".joint" in name for name in launched.function_names()) == (lto != "-fno-lto")
    image = sh.read("app")
    build(lto, *compiling, launcher=(), linking=[*linking, "-Wl,--thinlto-jobs=1"])
    assert sh.read("app") == image


def test_a_full_link_that_fits_the_allowance_gets_rounds_of_trials(sh, clang, cli, build):
    flags = shlex.split(
        cli("flags", "--policy_path", RECIPES, "--clang_path", clang.clang, "--link")[1]
    )
    loaded = Path(re.search(r"load-pass-plugin=([^ ,]*)", " ".join(flags))[1])
    own = shutil.copytree(loaded.parent, sh.folder / "plugin")
    settings = json.loads((own / "advisor.json").read_text())
    linking = [each.replace(str(loaded.parent), str(own)) for each in flags]

    def sizes(lto, allowance):
        (own / "advisor.json").write_text(json.dumps({**settings, "trial_bytes": allowance}))
        functions = build(lto, launcher=(), linking=linking).functions()
        return [each.size for _, each in sorted(functions.items())]

    usual = sizes("-flto", 0)
    assert sum(sizes("-flto", 10**6)) < sum(usual)
    assert sizes("-flto", 100) == usual
    assert sizes("-flto=thin", 10**6) == sizes("-flto=thin", 0)


@pytest.mark.parametrize(
    "flag", ["-mno-outline", "-fcf-protection", "-mretpoline", "-mlvi-cfi", "-mcmodel=large"]
)
def test_it_does_not_outline_against_the_builds_flags(build, flag):
    assert not has_outlined_code(build(flag, policy=SIZE))


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_one_module_of_a_link_may_have_retpolines(sh, clang, build, lto):
    build(lto, launcher=())
    printed = sh("./app").stdout
    sh(CC, clang.clang, "-Oz", "-fwrapv", lto, "-c", "work.c", policy=SIZE)
    sh(CC, clang.clang, "-Oz", "-fwrapv", lto, "-mretpoline", "-c", "app.c", policy=SIZE)

    sh(CC, clang.clang, "-Oz", lto, *LINK, "-Wl,--thinlto-jobs=1", policy=SIZE)

    assert sh("./app").stdout == printed
    assert any("retpoline" in name for name in Elf(sh.read("app")).function_names())


def test_every_return_goes_through_the_thunk_that_the_build_asks_for(sh, clang, build):
    sh(CC, clang.clang, "-Oz", "-mfunction-return=thunk-extern", "-S", "work.c", policy=SIZE)
    assert b"__x86_return_thunk" in sh.read("work.s") and b"retq" not in sh.read("work.s")


def test_code_that_is_excluded_or_built_for_speed_stays_as_it_is(sh, clang, build):
    def code(*launcher, level="-Oz", **how):
        sh(*launcher, clang.clang, level, "-flto", "-c", "work.c", **how)
        sh(*launcher, clang.clang, "-Oz", "-flto", "-c", "app.c", **how)
        sh(*launcher, clang.clang, "-Oz", "-flto", *LINK, **how)
        functions = Elf(sh.read("app")).functions()
        return {name: each.size for name, each in functions.items() if name.startswith("work")}

    assert code(CC, policy=SIZE) != code()
    assert code(CC, policy=SIZE, env={"COMPILER_RL_EXCLUDE": "work*"}) == code()
    assert code(CC, policy=SIZE, level="-O2") == code(level="-O2")


def test_a_placed_function_with_a_recipe_stops_the_link_until_it_is_excluded(build):
    plain = build(launcher=()).functions()["work2"].size

    refused = build(policy=RECIPES, linking=["-Tram.ld"], check=False)

    assert "gave work2 a recipe, and the script puts it in .ram" in refused.stderr
    env = {"COMPILER_RL_EXCLUDE": re.search("COMPILER_RL_EXCLUDE='(.*)'", refused.stderr)[1]}
    assert build(policy=RECIPES, linking=["-Tram.ld"], env=env).functions()["work2"].size == plain


def test_trials_repeat_no_warning_and_leave_assembly_alone(sh, clang):
    (sh.folder / "a.c").write_text(
        f"""{SOURCES["work.c"]}
        __attribute__((warning("is slow"))) void slow(void);
        asm(".macro twice\\nnop\\nnop\\n.endm");
        void warned(int *out, int *in, int n) {{ {WORK.format(7)} slow(); }}
        void coded(int *out, int *in, int n) {{ {WORK.format(9)} asm volatile("twice"); }}
        """
    )
    said = sh(CC, clang.clang, "-Oz", "-c", "a.c", policy=RECIPES).stderr
    assert said.count("is slow") == 1 and "error" not in said


def test_trials_do_not_ask_a_policy_for_the_allocator(sh, build):
    build("-flto", launcher=())
    printed = sh("./app").stdout
    build("-flto", policy=f"{SIZE}:pretrained-regalloc")
    assert sh("./app").stdout == printed


def test_it_joins_an_inlining_policy_but_not_a_tuned_result(sh, clang, always, result):
    def code(policy):
        sh(CC, clang.clang, "-Oz", "-c", "hull.cpp", policy=policy)
        return sh.code("hull.o")

    assert len({code(each) for each in ("default", RECIPES, always, f"{always}:{RECIPES}")}) == 4
    line = (CC, clang.clang, "-Oz", "-c", "hull.cpp")
    assert "recipes of its own" in sh(*line, policy=f"{result()}:{RECIPES}", check=False).stderr
    assert "two policies for inlining" in sh(*line, policy=f"{SIZE}:{always}", check=False).stderr
