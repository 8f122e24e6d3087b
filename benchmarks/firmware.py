"""Flash use of Box2D on a Cortex-M4, without LTO and with both kinds.

    python benchmarks/firmware.py --work_dir DIR --minutes 10
    python benchmarks/firmware.py --work_dir DIR --train_iterations 20 --tune_iterations 30

Each figure is of an image that CMake built through compiler-rl-cc, and that printed the same in
QEMU as the default build. `trained` and `tuned` have seen this very image; so has `pretrained`
seen Box2D, though for x86-64. Training starts from a clone of the heuristic, and tuning from
`pretrained`. A second run in the same folder takes both further.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

from compiler_rl.evaluate import table
from compiler_rl.llvm import toolchain
from compiler_rl.llvm.elf import Elf
from compiler_rl.programs import build, catalogue

HERE = Path(__file__).absolute().parent
QEMU = (
    "qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-monitor", "none",
    "-serial", "none", "-chardev", "stdio,id=out", "-semihosting-config", "enable=on,chardev=out",
)  # fmt: skip


def run(*command: object, **variables: str) -> str:
    environment = {**os.environ, **variables}
    words = list(map(str, command))
    result = subprocess.run(
        words, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    )
    if result.returncode:
        sys.exit(f"{result.stdout}\nThis failed: {' '.join(words)}")
    return result.stdout


def compiler_rl(*arguments: object) -> float:
    """Returns the CPU-minutes that it took."""
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(run(sys.executable, "-m", "compiler_rl", *arguments), file=sys.stderr, end="")
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start) / 60


def configure(folder: Path, lto: str) -> None:
    box2d, clang = catalogue.PROGRAMS["box2d"], toolchain.find()
    build.compile_commands(box2d, clang)  # Fetches and prepares the source.
    settings = {
        "BOX2D": build.source_tree(box2d.distribution),
        "LTO": "OFF" if lto == "none" else lto,
        "LLVM_VERSION": clang.major,
        "CMAKE_TOOLCHAIN_FILE": HERE.parent / "examples/firmware/cortex-m4.cmake",
        "CMAKE_C_COMPILER_LAUNCHER": "compiler-rl-cc",
        "CMAKE_CXX_COMPILER_LAUNCHER": "compiler-rl-cc",
        "CMAKE_CXX_LINKER_LAUNCHER": "compiler-rl-cc",
    }
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    run("cmake", "-GNinja", "-S", HERE / "firmware_image", "-B", folder, *definitions)


def build_image(folder: Path, policy: object, image: Path) -> None:
    run("ninja", "-C", folder, "clean")
    variables = {"COMPILER_RL_RECORD_LINK": "1", "COMPILER_RL_STRICT": "1"}
    run("ninja", "-C", folder, COMPILER_RL_POLICY=str(policy), **variables)
    shutil.copyfile(folder / "image.elf", image)


def flash_and_output(image: Path) -> tuple[int, str]:
    text, data, _ = Elf(image.read_bytes()).sizes()
    return text + data, run("timeout", 300, *QEMU, "-kernel", image)


def measure(lto: str, options: argparse.Namespace) -> dict[str, str]:
    root = options.work_dir.absolute() / lto
    folder, corpus, trained, tuned = (root / name for name in ("build", "box2d", "run", "tuned"))
    if not (corpus / "link").exists():
        configure(folder, lto)
        build_image(folder, "default", root / "default.elf")
        paths = ("--output_path", corpus, "--link_command", folder / "image.elf.link")
        compiler_rl("extract_corpus", "--compile_commands", folder, *paths)
    default, expected = flash_and_output(root / "default.elf")

    def search(command: str, iterations: int | None, *arguments: object) -> str:
        if iterations == 0:
            return "-"
        budget = ("--num_iterations", iterations) if iterations else ("--minutes", options.minutes)
        workers = ("--num_workers", options.num_workers) if options.num_workers else ()
        return f"{compiler_rl(command, '--data_path', corpus, *arguments, *budget, *workers):.1f}"

    training = search("train_locally", options.train_iterations, "--root_dir", trained)
    tuning = search("tune", options.tune_iterations, "--output_path", tuned)
    row = {"LTO": lto, "default": f"{default:,}", "tuned": "-", "pretrained": "-", "trained": "-"}
    for heading, policy in (("tuned", tuned), ("pretrained", "pretrained"), ("trained", trained)):
        if isinstance(policy, Path) and not policy.exists():
            continue
        build_image(folder, policy, root / f"{heading}.elf")
        flash, output = flash_and_output(root / f"{heading}.elf")
        if output != expected:
            sys.exit(f"With LTO {lto}, the {heading} build prints other output than the default.")
        row[heading] = f"{flash:,} ({1 - flash / default:z.2%})"
        print(f"LTO {lto}, {heading}: {row[heading]}", file=sys.stderr)
    return {**row, "CPU-minutes: train, tune": f"{training}, {tuning}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--work_dir", type=Path, required=True)
    parser.add_argument("--lto", action="append", choices=["none", "thin", "full"])
    parser.add_argument("--minutes", type=float, default=10, help="to train, and again to tune")
    parser.add_argument("--train_iterations", type=int, help="instead of --minutes; 0 skips it")
    parser.add_argument("--tune_iterations", type=int, help="instead of --minutes; 0 skips it")
    parser.add_argument("--num_workers", type=int)
    options = parser.parse_args()
    rows = [measure(lto, options) for lto in options.lto or ["none", "thin", "full"]]
    print(f"Flash bytes (share saved)\n{table.format_rows(rows)}")


if __name__ == "__main__":
    main()
