"""Trains a policy that ships in the wheel, on the real links of the train set alone.

    python benchmarks/pretrain.py pretrained-ir [--work runs/benchmarks] [--install]
    python benchmarks/pretrain.py pretrained
    python benchmarks/pretrain.py pretrained-recipes
    python benchmarks/pretrain.py pretrained-regalloc

The budget is in iterations, so it does not depend on the machine's speed or its cores. If the
command is stopped, give it again, and it goes on. All but the last policy need the plugin.
"""

import argparse
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from commands import compiler_rl

from compiler_rl.advisors.request import SKIPS_LINK, WAITS_FOR_LINK
from compiler_rl.collect.local import available_cores
from compiler_rl.corpus.corpus import open_corpora
from compiler_rl.llvm import toolchain
from compiler_rl.policy import file, llvm_form, locate, shipped
from compiler_rl.programs import catalogue, executable

EMBEDDED = ("cortex-m4", "riscv32")
HELD_OUT = (
    "re2", "hoedown", "libuv", "datrie", "llhttp", "littlefs", "lzfse", "ppmd", "wasm3",
    "double-conversion", "xatlas", "openfbx", "zxing",
)  # fmt: skip
_TOO_SLOW = ("grpc", "abseil")
# They are full of the C++ library's templates, which only inlining has to learn about.
_TEMPLATES = ("leveldb", "potassco", "kenlm", "cryptominisat", "catch2", "opencc")
TRAINED_ON = [
    each.name
    for each in (*catalogue.TRAIN, *catalogue.LIBRARIES)
    if each.name not in (*HELD_OUT, *_TOO_SLOW, *_TEMPLATES)
]


def targets_of(name: str) -> list[str]:
    """The program for x86-64, and for bare metal if it can do without an operating system."""
    is_portable = catalogue.PROGRAMS[name].linking.bare_metal_flags is not None
    return [name, *(f"{name}:{target}" for target in EMBEDDED if is_portable)]


def everywhere(names: Sequence[str]) -> list[str]:
    return [each for name in names for each in targets_of(name)]


def in_turn(names: Sequence[str]) -> list[str]:
    """Each program for one of its targets."""
    return [each[turn % len(each)] for turn, each in enumerate(map(targets_of, names))]


_AARCH64 = [f"{n}:aarch64" for n in ("libyaml", "zlib", "lua", "box2d", "lz4", "imgui", "yyjson")]
LINKS = [*everywhere(TRAINED_ON), *_AARCH64]
HELD_OUT_LINKS = [*everywhere(HELD_OUT), "littlefs:aarch64", "openfbx:aarch64"]

# Inlining has far more to gain in C++, so that is built in more ways.
_PORTABLE_CPP = everywhere(("box2d", "lodepng", "tinyrenderer", "imgui"))
_THROWING = ("ninja", "fasttext", "marisa", "clipper", "hdiffpatch", "leveldb", "potassco", "kenlm")
_SMALL = [*_THROWING, "box2d:cortex-m4", "zlib:riscv32"]
_WITHOUT_LTO = (*_SMALL, *_TEMPLATES, "draco", "jsonnet", "imgui", "lua", "libyaml:cortex-m4")
_FIRMWARE = [f"{n}:cortex-m4" for n in ("lodepng", "tinyrenderer", "imgui", "lua", "yyjson", "lz4")]
TRAIN = {
    "full": [*in_turn(TRAINED_ON), *_PORTABLE_CPP, *_AARCH64, *_THROWING, "cryptominisat"],
    "thin": _SMALL,
    "none": _WITHOUT_LTO,
}
# A link is one draw, where a program without LTO has one for each module.
_EMPHASIS = {("full", name): 2 for name in TRAIN["full"]}
_EMPHASIS |= {(lto, name): 4 for lto in ("full", "thin") for name in _THROWING}
# Then the kinds of build that gave the fewest moves.
_LATER: dict[tuple[str, str], float] = {("thin", name): 3 for name in _THROWING}
_LATER |= {("full", name): 2 if "cortex" in name else 0.5 for name in TRAIN["full"]}
# Programs that it never trains on, in any kind of build, choose the checkpoint.
VALIDATION = {
    "full": ("xatlas", "hoedown", "llhttp", "littlefs:cortex-m4", "openfbx:cortex-m4"),
    "thin": ("re2",),
    "none": ("re2", "xatlas", "zxing", "hoedown"),
}

ALLOCATION_TRAIN = {
    "full": ("lua:cortex-m4", "zlib:cortex-m4", "libyaml:cortex-m4", "zlib", "libyaml")
}
ALLOCATION_VALIDATION = {"full": ("hoedown", "libuv", "box2d:cortex-m4")}


class Stage(NamedTuple):
    until: int  # The iteration of the run.
    emphasis: Mapping[tuple[str, str], float] = {}  # By kind of link and program.


class Method(NamedTuple):
    stages: Sequence[Stage]
    flags: Sequence[str]
    bindings: Sequence[str]
    train: Mapping[str, Sequence[str]] = TRAIN
    validation: Mapping[str, Sequence[str]] = VALIDATION
    metadata: Mapping[str, object] = {}


# A link takes far longer than a module, and the other workers must not wait for it.
_LONG_RUN: tuple[str, ...] = ("Batching.modules=2", "Batching.policy_lag=6")
_LONG_RUN += ("Training.checkpoint_seconds=120", "Validation.interval=1000")
_CLONE = ("Cloning.steps=12000", "Cloning.max_megabytes=256")
METHODS = {
    shipped.PRETRAINED_IR: Method(
        [Stage(210, _EMPHASIS), Stage(375, _LATER)],
        ["--gin_files=inlining/regret.gin"],
        (
            *_LONG_RUN,
            "Training.warm_start_modules=24",
            "Batching.policy_lag=10",
            "Regret.variations=6",
        ),
    ),
    shipped.PRETRAINED: Method(
        [Stage(1)],
        [],
        (*_CLONE, "Training.teacher='templates-only'"),
        {"none": (*_WITHOUT_LTO, *_FIRMWARE)},
        {lto: VALIDATION[lto] for lto in ("thin", "none")},
        # LLVM's features do not tell a link from a compile, and there the same answers do harm.
        {WAITS_FOR_LINK: True, SKIPS_LINK: True},
    ),
    shipped.PRETRAINED_RECIPES: Method(
        [Stage(120)],
        ["--problem=recipes", "--gin_files=recipes/regret.gin"],
        (*_LONG_RUN, "Training.warm_start_modules=12"),
        {"full": LINKS},
        {"full": in_turn(HELD_OUT)},
    ),
    shipped.PRETRAINED_REGALLOC: Method(
        [Stage(40)],
        ["--problem=regalloc_eviction", "--objective=size"],
        # Its whole gain is about the usual margin.
        ("Validation.margin=0", "Validation.interval=5"),
        ALLOCATION_TRAIN,
        ALLOCATION_VALIDATION,
    ),
}


def corpus_paths(programs: Mapping[str, Sequence[str]]) -> dict[tuple[str, str], Path]:
    clang, cores = toolchain.find(), available_cores()
    return {
        (lto, name): executable.named(name, clang, lto).corpus(cores).path
        for lto, names in programs.items()
        for name in names
    }


def train(root_dir: Path, method: Method, stage: Stage, more: Sequence[str]) -> None:
    record = root_dir / "run.json"
    done = json.loads(record.read_bytes())["iterations"] if record.exists() else 0
    if done >= stage.until:
        return
    held_out, trained_on = corpus_paths(method.validation), corpus_paths(method.train)
    paths = [*held_out.values(), *trained_on.values()]
    names = dict(zip([*held_out, *trained_on], (c.name for c in open_corpora(paths)), strict=True))
    bindings = [
        *method.bindings,
        f"Validation.programs={[names[each] for each in held_out]}",
        f"Batching.emphasis={ {names[each]: n for each, n in stage.emphasis.items()} }",
    ]
    data = (f"--data_path={path}" for path in paths)
    settings = (f"--gin_bindings={binding}" for binding in bindings)
    flags = [f"--num_iterations={stage.until - done}", *method.flags, *more]
    compiler_rl("train_locally", f"--root_dir={root_dir}", *data, *settings, *flags)


def install(root_dir: Path, name: str) -> None:
    """Without its clone for export, which keeps far less of the gain than `pretrained` has."""
    policy = locate.load_network(root_dir)
    metadata = {key: value for key, value in policy.metadata.items() if key != llvm_form.KEY}
    metadata |= METHODS[name].metadata
    file.save(dataclasses.replace(policy, metadata=metadata), shipped.path(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", choices=METHODS)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--install", action="store_true", help="replace the shipped policy")
    options, more = parser.parse_known_args()
    root_dir = options.work / options.policy
    for stage in METHODS[options.policy].stages:
        train(root_dir, METHODS[options.policy], stage, more)
    if options.install:
        install(root_dir, options.policy)


if __name__ == "__main__":
    main()
