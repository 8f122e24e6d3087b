"""Whether programs still compute the same under random policies and whole-build options.

    python benchmarks/correctness.py [--programs 500] [--lua_builds 6] [--first_seed 1]

csmith (apt: csmith and libcsmith-dev) writes C programs that print a checksum of all that they
compute. Each is built by plain clang, and again through compiler-rl-cc with a random network, a
random half of the options that `tune` may choose, and a random route and kind of LTO. With the
plugin, every function also gets a random recipe. Cortex-M4 programs run in QEMU. Every choice
follows from the seed, so a difference can be repeated.

Lua is built in the same way for x86-64, by each route and kind of LTO in turn, and must pass its
own test suite. Its network is a shipped one with noise on its weights.
"""

import argparse
import collections
import functools
import itertools
import os
import random
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.advisors.plugin import library
from compiler_rl.errors import ToolError
from compiler_rl.llvm import options, process, toolchain
from compiler_rl.policy import locate, shipped
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.programs import build, catalogue, targets
from compiler_rl.search.folder import Folder
from compiler_rl.search.levers import recipes
from compiler_rl.search.levers.options import candidates
from compiler_rl.storage import scratch

LAUNCHER = str(Path(sys.executable).with_name("compiler-rl-cc"))
FLAGS = ("-Oz", "-w", "-ffunction-sections", "-fdata-sections", "-I/usr/include/csmith")
# Without this, an endless program is undefined, and may print anything.
KEEP_LOOPS = "-fno-finite-loops"
LINK_FLAGS = ("-Oz", "-fuse-ld=lld", "-Wl,--gc-sections,--icf=safe")
TRIPLES = {"x86-64": "x86_64", "cortex-m4": "thumb"}
LTO_FLAGS = ("-fno-lto", "-flto=full", "-flto=thin")
ROUTES = (route.PLUGIN, route.CHANNEL)
# A wholly random network inlines a large program into functions that take minutes to compile.
LARGE_SOURCE = 500_000
RUN_SECONDS = 2  # Some of csmith's programs never end.
SAME, ENDLESS = "print the same", "do not end when built by plain clang"
PASSES = "builds of Lua pass its test suite"


def random_result(seed: int, target: str, chosen_route: str, source: str) -> NamedPolicy:
    has_plugin, noise = chosen_route == route.PLUGIN, np.random.default_rng(seed)
    network = locate.load_network(shipped.PRETRAINED_IR if has_plugin else shipped.PRETRAINED)
    weights = network.weights()
    if len(source) > LARGE_SOURCE:
        network = network.with_weights(weights + noise.normal(0, 0.05, len(weights)))
    else:
        network = network.with_weights(noise.normal(0, 0.3, len(weights)))
    chosen: list[options.Option] = []
    for each in candidates.for_target(TRIPLES[target]):
        if noise.random() < 0.5 and all(each.option.keys.isdisjoint(o.keys) for o in chosen):
            chosen.append(each.option)
    chance, steps = random.Random(seed), dict[str, tuple[str, ...]]()
    for name in sorted(set(re.findall(r"(\w+) ?\(", source))) if has_plugin else ():
        for progress_made in (0, 0, 0, 0.5, 1):
            steps[name] = recipes.varied(steps.get(name, ()), chance, progress_made, True)
    settings = {**options.as_metadata(chosen), "route": chosen_route}
    return NamedPolicy(Decisions(settings, recipes=steps), network)


def launcher(folder: Path, seed: int, target: str, chosen_route: str, source: str) -> list[str]:
    """What goes before clang to build `source` with a random result, which is kept in `folder`."""
    Folder(folder / "tuned").save_policy(random_result(seed, target, chosen_route, source))
    policy = f"COMPILER_RL_POLICY={folder / 'tuned'}"
    return ["env", policy, f"{route.VARIABLE}={chosen_route}", LAUNCHER]


def check_lua(clang: toolchain.Toolchain, seed: int) -> str:
    ways = list(itertools.product(LTO_FLAGS, ROUTES))
    lto, chosen_route = ways[seed % len(ways)]
    lua = catalogue.PROGRAMS["lua"]
    tree = build.prepared_tree(lua)
    sources = [tree / name for name in build.source_names(lua)]
    with scratch.directory() as folder:
        run = functools.partial(process.run, cwd=folder, timeout=600)
        text = "".join(map(Path.read_text, sources))
        compiler = [*launcher(folder, seed, "x86-64", chosen_route, text), str(clang.clang), lto]
        shutil.copytree(sources[0].with_name("testes"), folder, dirs_exist_ok=True)
        try:
            run([*compiler, *FLAGS, *lua.flags, "-c", *map(str, sources)])
            run([*compiler, *LINK_FLAGS, *(f"{s.stem}.o" for s in sources), "-lm", "-o", "lua"])
            # _U leaves out the tests that need a debug build of Lua, or much memory.
            printed = run(["./lua", "-e", "_U=true", "all.lua"]).stdout
        except ToolError as error:
            printed = error.cause
    if "final OK" in printed:
        return PASSES
    return f"Lua FAILS: seed {seed}, {lto}, {chosen_route}: {printed[-500:]!r}"


def check_generated(clang: toolchain.Toolchain, names: list[str], seed: int) -> str:
    chance = random.Random(seed)
    name, lto = chance.choice(names), chance.choice(LTO_FLAGS)
    chosen_route, target = chance.choice(ROUTES), targets.find(name)
    script = [f"-T{target.linker_script}"] if target.linker_script else []
    with scratch.directory() as folder:
        run = functools.partial(process.run, cwd=folder, timeout=600)

        def make(*prefix: str) -> None:
            compiler = [*prefix, str(clang.clang), *target.flags, lto]
            run([*compiler, *target.compile_flags("a.c"), *FLAGS, KEEP_LOOPS, "-c", "a.c"])
            libraries = [*script, *target.link_flags, *target.c_libraries]
            run([*compiler, *LINK_FLAGS, "a.o", *libraries, "-o", "a"])

        assert target.runner is not None
        program = [*target.runner, str(folder / "a")]
        run(["csmith", "--seed", str(seed), "--no-argc", "--no-packed-struct", "--output", "a.c"])
        make()
        try:
            expected = run(program, timeout=RUN_SECONDS).stdout
        except ToolError:
            return ENDLESS
        try:
            make(*launcher(folder, seed, name, chosen_route, (folder / "a.c").read_text()))
            printed = run(program, timeout=10 * RUN_SECONDS).stdout
        except ToolError as error:
            printed = error.cause
    if printed == expected and "checksum" in printed:
        return SAME
    return f"DIFFER: seed {seed}, {name}, {lto}, {chosen_route}: {printed!r}, not {expected!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=500)
    parser.add_argument("--lua_builds", type=int, default=6)
    parser.add_argument("--first_seed", type=int, default=1)
    parser.add_argument("--targets", nargs="+", choices=TRIPLES, default=list(TRIPLES))
    parser.add_argument("--num_workers", type=int, default=os.cpu_count())
    given, clang = parser.parse_args(), toolchain.find()
    library.build(clang)
    generated = functools.partial(check_generated, clang, given.targets)
    checks = [
        *(
            functools.partial(check_lua, clang, given.first_seed + n)
            for n in range(given.lua_builds)
        ),
        *(functools.partial(generated, given.first_seed + n) for n in range(given.programs)),
    ]
    counts = collections.Counter[str]()
    with (
        ThreadPoolExecutor(given.num_workers) as pool,
        progress.bar("Checking", len(checks), "program") as bar,
    ):
        for outcome in pool.map(lambda check: check(), checks):
            counts[outcome] += 1
            bar.update()
    print("\n".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    compared = counts[SAME if given.programs else PASSES]
    return int(not compared or bool(counts.keys() - {SAME, ENDLESS, PASSES}))


if __name__ == "__main__":
    sys.exit(main())
