"""Trains a policy that ships in the wheel, on the real links of the train set alone.

    python benchmarks/pretrain.py pretrained-ir [--work runs/benchmarks] [--install]
    python benchmarks/pretrain.py pretrained
    python benchmarks/pretrain.py pretrained-recipes
    python benchmarks/pretrain.py pretrained-regalloc

The budget is in iterations, so the result does not depend on the machine's speed or its cores.
The inlining policies need the plugin, as their teachers read its features.
"""

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from commands import compiler_rl

from compiler_rl.collect.local import available_cores
from compiler_rl.corpus.corpus import open_corpora
from compiler_rl.llvm import toolchain
from compiler_rl.policy import file, llvm_form, locate, shipped
from compiler_rl.programs import catalogue, executable

EMBEDDED = ("cortex-m4", "riscv32")
HELD_OUT_LIBRARIES = (
    "datrie", "llhttp", "littlefs", "lzfse", "ppmd", "wasm3", "double-conversion", "xatlas",
    "openfbx",
)  # fmt: skip
LIBRARIES = [each.name for each in catalogue.LIBRARIES if each.name not in HELD_OUT_LIBRARIES]


def everywhere(*names: str) -> list[str]:
    """Each program for x86-64, and for bare metal if it can do without an operating system."""
    portable = [n for n in names if catalogue.PROGRAMS[n].linking.bare_metal_flags is not None]
    return [*names, *(f"{name}:{target}" for name in portable for target in EMBEDDED)]


TRAIN = {
    "full": (
        "ninja", "fasttext", "marisa", "box2d", "lua", "zlib", "c-ares", "libyaml", "zstd",
        "lua:cortex-m4", "box2d:cortex-m4", "zlib:cortex-m4", "libyaml:cortex-m4",
        "libyaml:aarch64", "zlib:aarch64",
    ),
    "thin": ("ninja", "fasttext", "marisa", "lua:cortex-m4", "libyaml:aarch64"),
    "none": ("ninja", "fasttext", "jsonnet", "lua", "box2d:cortex-m4", "libyaml:cortex-m4"),
}  # fmt: skip
# Programs that it never trains on, in any kind of build, choose the checkpoint.
VALIDATION = {"full": ("re2", "hoedown", "libuv"), "thin": ("hoedown",), "none": ("re2", "hoedown")}
WIDE_VALIDATION = {"full": everywhere("re2", "hoedown", "libuv", *HELD_OUT_LIBRARIES)}

ALLOCATION_TRAIN = {
    "full": ("lua:cortex-m4", "zlib:cortex-m4", "libyaml:cortex-m4", "zlib", "libyaml")
}
ALLOCATION_VALIDATION = {"full": ("hoedown", "libuv", "box2d:cortex-m4")}

RECIPES_TRAIN = {
    "full": (
        *everywhere("ninja", "marisa", "box2d", "lua", "zlib", "libyaml", *LIBRARIES),
        "libyaml:aarch64",
    )
}


class Method(NamedTuple):
    flags: Sequence[str]
    bindings: Sequence[str] = ("Cloning.steps=12000", "Cloning.max_megabytes=256")
    train: Mapping[str, Sequence[str]] = TRAIN
    validation: Mapping[str, Sequence[str]] = VALIDATION


METHODS = {
    shipped.PRETRAINED_IR: Method(["--gin_files=inlining/ppo_ir.gin", "--num_iterations=40"]),
    shipped.PRETRAINED: Method(
        [
            "--gin_bindings=Training.teacher='templates-only'",
            "--gin_bindings=Inlining.waits_for_link=True",
            "--num_iterations=1",
        ]
    ),
    shipped.PRETRAINED_RECIPES: Method(
        ["--problem=recipes", "--num_iterations=1"],
        ("Training.warm_start_modules=24",),
        RECIPES_TRAIN,
        WIDE_VALIDATION,
    ),
    shipped.PRETRAINED_REGALLOC: Method(
        ["--problem=regalloc_eviction", "--objective=size", "--num_iterations=40"],
        ("Validation.margin=0",),  # Its whole gain is about the usual margin.
        ALLOCATION_TRAIN,
        ALLOCATION_VALIDATION,
    ),
}


def corpus_paths(programs: Mapping[str, Sequence[str]]) -> list[Path]:
    clang, cores = toolchain.find(), available_cores()
    return [
        executable.named(name, clang, lto).corpus(cores).path
        for lto, names in programs.items()
        for name in names
    ]


def train(root_dir: Path, method: Method, more: Sequence[str]) -> None:
    held_out = corpus_paths(method.validation)
    paths = [*held_out, *corpus_paths(method.train)]
    names = [corpus.name for corpus in open_corpora(held_out)]
    bindings = [*method.bindings, "Validation.interval=5", f"Validation.programs={names}"]
    data = (f"--data_path={path}" for path in paths)
    settings = (f"--gin_bindings={binding}" for binding in bindings)
    compiler_rl("train_locally", f"--root_dir={root_dir}", *data, *settings, *method.flags, *more)


def install(root_dir: Path, name: str) -> None:
    """Without its clone for export, which keeps far less of the gain than `pretrained` has."""
    policy = locate.load_network(root_dir)
    metadata = {key: value for key, value in policy.metadata.items() if key != llvm_form.KEY}
    file.save(dataclasses.replace(policy, metadata=metadata), shipped.path(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", choices=METHODS)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--install", action="store_true", help="replace the shipped policy")
    options, more = parser.parse_known_args()
    root_dir = options.work / options.policy
    if root_dir.exists():
        parser.error(f"{root_dir} exists, and training would go on from it. Remove it first.")
    train(root_dir, METHODS[options.policy], more)
    if options.install:
        install(root_dir, options.policy)


if __name__ == "__main__":
    main()
