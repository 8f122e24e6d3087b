"""The Cortex-M example of docs/firmware.md, built through the launcher and run in QEMU."""

import json
import shutil

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.collect.collector import Request
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import support

QEMU = (
    "qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-monitor", "none",
    "-serial", "none", "-chardev", "stdio,id=out", "-semihosting-config", "enable=on,chardev=out",
)  # fmt: skip
LAUNCHERS = [
    f"-DCMAKE_{language}_{step}_LAUNCHER=compiler-rl-cc"
    for language in ("C", "CXX")
    for step in ("COMPILER", "LINKER")
]


@pytest.mark.parametrize(
    ("lto", "route"),
    [("full", "plugin"), ("full", "channel"), ("thin", "plugin"), ("OFF", "plugin")],
)
def test_the_example(tmp_path, shell_in, cli, always, monkeypatch, lto, route):
    monkeypatch.setenv("COMPILER_RL_ROUTE", route)
    sh, build = shell_in(tmp_path), tmp_path / "build"
    shutil.copytree(support.ROOT / "examples" / "firmware", tmp_path / "source")
    toolchain = ["--toolchain", "cortex-m4.cmake", f"-DLTO={lto}"]
    sh("cmake", "-GNinja", "-S", "source", "-B", build, *toolchain, *LAUNCHERS)
    sh("ninja", "-C", build, policy="default", env={"COMPILER_RL_RECORD_LINK": "1"})
    expected = sh(*QEMU, "-kernel", "build/firmware.elf").stdout
    default = Elf(sh.read("build/firmware.elf"))
    status, _, said = cli(
        "extract_corpus", "--compile_commands", build, "--output_path", tmp_path / "corpus",
        "--link_command", build / "firmware.elf.link",
    )  # fmt: skip
    assert status == 0
    assert "Relinking reproduces" in said

    # A policy that inlines all it can, so only the guard keeps `write_page` in RAM.
    sh("ninja", "-C", build, "clean")
    sh("ninja", "-C", build, policy=always)
    built = Elf(sh.read("build/firmware.elf"))
    assert "written from RAM" in expected
    assert sh(*QEMU, "-kernel", "build/firmware.elf").stdout == expected

    shutil.rmtree(build)
    shutil.rmtree(tmp_path / "source")
    corpus = open_corpus(tmp_path / "corpus")
    flags = ["--policy_path", always, "--json", tmp_path / "result.json", "--num_workers=1"]
    _, printed, _ = cli("evaluate", "--data_path", corpus.path, *flags)
    (score,) = json.loads(sh.read("result.json"))["programs"]
    assert "RAM" in printed
    assert "stack frames that grew most" in printed
    assert score["own_link"]
    assert not score["failed_modules"]
    assert score["default_flash_bytes"] == sum(default.sizes()[:2])
    assert score["policy_flash_bytes"] == sum(built.sizes()[:2]) != score["default_flash_bytes"]
    in_ram = next(section.size for section in built.sections if section.name == ".ramfunc")
    assert score["policy_ram_bytes"] == sum(built.sizes()[1:]) + in_ram
    grown = [each["policy_bytes"] - each["default_bytes"] for each in score["stack_frames"]]
    assert grown == sorted(grown, reverse=True)
    assert grown[-1] > 0


@pytest.mark.parametrize("target", ["thumbv7em-none-eabi", "riscv32", "aarch64-none-elf"])
def test_the_reward_ignores_what_the_linker_drops(sh, cli, clang, collector, policy, target):
    (sh.folder / "a.c").write_text(
        "extern volatile int port;\n"
        "#define WORK(x) port = x; port = port * x + 3; port = port - x; port = x * x\n"
        "static void needed(int x) { WORK(x); }\n"
        "static void unneeded(int x) { WORK(x); port = 1; }\n"
        "void dead(int x) { unneeded(x); unneeded(x + 1); unneeded(x + 2); }\n"
        "void _start(int x) { needed(x); needed(x + 1); needed(x + 2); }\n"
    )
    # The outliner lets dead code decide what is outlined from the rest, at a real cost.
    line = f"{clang.clang} --target={target} -Oz -mno-outline -ffunction-sections -c a.c"
    link = "ld.lld-22 --gc-sections --defsym=port=0x20000 a.o -o a"
    entry = {"directory": ".", "file": "a.c", "command": line}
    (sh.folder / "compile_commands.json").write_text(json.dumps([entry]))
    sh("sh", "-c", f"{line} && {link}")
    flags = ["--output_path", sh.folder / "corpus", "--link_command", link]
    assert cli("extract_corpus", "--compile_commands", sh.folder, *flags)[0] == 0
    corpus = open_corpus(sh.folder / "corpus")
    plays = [Play(policy=policy, seed=seed) for seed in range(6)]
    result = collector.submit(Request(corpus, "a.c", plays)).result()

    def earned(reward, caller):
        return sum(
            abs(value)
            for episode, rollout in zip(reward.assign(result), result.rollouts, strict=True)
            for value, site in zip(episode.rewards, rollout.measurement.decisions, strict=True)
            if site[0] == caller
        )

    assert earned(Inlining().reward([], collector), "dead") > 0
    assert earned(Inlining().reward([corpus], collector), "dead") == 0
    assert earned(Inlining().reward([corpus], collector), "_start") > 0
    score = Inlining().evaluate(corpus, policy, collector)
    assert score.default_bytes == Elf(sh.read("a")).sizes().flash


def test_a_target_without_elf_is_refused_by_name(tmp_path, cli, clang):
    flags = ("-Oz", "--target=wasm32")
    corpus = support.make_corpus(tmp_path / "wasm", clang, [support.SHAPES / "hull.cpp"], flags)

    status, _, said = cli("evaluate", "--data_path", corpus.path, "--policy_path", "default")

    assert status == 2
    assert "is for wasm32" in said
