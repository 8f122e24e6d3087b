"""A result with every lever forced on, and the withdrawn levers that show the campaign can fail."""

import dataclasses
import functools
import random
from collections.abc import Mapping, Sequence, Set

import numpy as np

from compiler_rl.advisors import route
from compiler_rl.advisors.plugin.steps import OLDEST_FOR_RECIPES
from compiler_rl.llvm import options
from compiler_rl.llvm.options import LATE, LINKER, OPTIMISER, Option
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import decisions, locate, shipped
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.levers.options import candidates
from compiler_rl.search.levers.recipes import steps

# With more calls than this, random answers make functions that take minutes to compile.
_MANY_CALLS = 1000


@dataclasses.dataclass(frozen=True)
class Withdrawn:
    """It goes straight to clang, lld or the plugin, as the launcher would leave it out."""

    stage: str = LATE
    flags: tuple[str, ...] = ()
    step: str | None = None  # Of every recipe.

    @property
    def options(self) -> list[Option]:
        return [Option("withdrawn", self.stage, self.flags)]


WITHDRAWN = {
    "merge-functions-first": Withdrawn(LINKER, ("--lto-newpm-passes=mergefunc,lto<O2>",)),
    "merge-functions": Withdrawn(LATE, ("-enable-merge-functions",)),
    "merge-similar-functions": Withdrawn(
        LATE, ("-enable-global-merge-func", "-global-merging-extra-threshold=20")
    ),
    "gvn-sink": Withdrawn(OPTIMISER, ("-enable-gvn-sink",)),
    "short-inline-copies": Withdrawn(LATE, ("-max-store-memcpy=2",)),
    "outliner-with-cf-protection": Withdrawn(LATE, ("-enable-machine-outliner",)),
    "sink": Withdrawn(step="pass:function(sink)"),  # No release stored this spelling.
}


@dataclasses.dataclass(frozen=True)
class Plain:
    """What a result is made for."""

    triple: str
    flags: Sequence[str]
    is_lto: bool
    calls: Set[tuple[str, str]]  # Each caller and callee that the heuristic was asked about.
    functions: Set[str]
    protections: Mapping[str, Sequence[str]]


def forced(
    chance: random.Random, clang: Toolchain, plain: Plain, by: str, put_back: Withdrawn
) -> NamedPolicy:
    """Random decisions, options and recipes, as far as the route `by` can apply them."""
    has_plugin, is_large = by == route.PLUGIN, len(plain.calls) > _MANY_CALLS
    has_table, has_network = chance.choice(((True, True), (False, True), (True, not has_plugin)))
    network = _network(chance, has_plugin, is_large) if has_network else None
    calls = _table(chance, plain.calls, is_large) if has_table else {}
    # Without them the link must find out, as it must for a network.
    protections = plain.protections if chance.random() < 0.75 else {}
    placed = plain.protections.get("placed", ())
    has_recipes = (
        has_plugin and clang.major >= OLDEST_FOR_RECIPES and bool(protections or not placed)
    )
    # As in the search, placed code rules out the options that it cannot be exempt from.
    chosen = [
        e.option for e in _options(chance, clang, plain) if not placed or (e.undo and has_recipes)
    ]
    settings = {**options.as_metadata(chosen), "route": by, **protections}
    recipes, merges = {}, {}
    if has_plugin:
        leeway = chance.choices(decisions.LEEWAYS, (1, 1, 2, 6))[0]
        merges = {} if put_back != Withdrawn() else {decisions.ANY_FUNCTION: leeway}
    if has_recipes:
        first, undo = (put_back.step,) if put_back.step else (), candidates.undoing(chosen)
        changes = steps.for_target(plain.triple, clang) + [steps.Change((each,)) for each in undo]
        recipes = {name: (*first, *_recipe(chance, changes)) for name in sorted(plain.functions)}
        exempt = tuple(name for name in sorted(plain.functions) if chance.random() < 0.1)
        settings |= decisions.Exemption((*exempt, *placed), undo)._asdict()
    found = decisions.Decisions(settings, calls, recipes=recipes, merges=merges)
    return NamedPolicy(found, network)


def _network(chance: random.Random, has_plugin: bool, is_large: bool) -> PortablePolicy:
    network = locate.load_network(shipped.PRETRAINED_IR if has_plugin else shipped.PRETRAINED)
    weights = network.weights()
    noise = np.random.default_rng(chance.getrandbits(32)).normal(size=len(weights))
    return network.with_weights(weights + 0.05 * noise if is_large else 0.3 * noise)


def _table(
    chance: random.Random, calls: Set[tuple[str, str]], is_large: bool
) -> dict[decisions.Call, str]:
    share = 0.1 if is_large else chance.choice((0.2, 0.5, 0.9))
    return {
        decisions.Call(stage, decisions.ANY_SOURCE, *pair): "".join(
            chance.choices("10", (share, 1 - share), k=4)
        )
        for pair in sorted(calls)
        for stage in (decisions.COMPILE, decisions.LINK)
    }


def _options(chance: random.Random, clang: Toolchain, plain: Plain) -> list[candidates.Candidate]:
    """All that apply, or about half, as one that leaves out a pass can hide another's fault."""
    share = chance.choice((0.5, 1))
    found = [
        each
        for each in candidates.for_target(plain.triple)
        if chance.random() < share
        and (plain.is_lto or not each.needs_lto)
        and not any(flag.startswith(each.option.unless) for flag in plain.flags)
        and _exists(each.option, clang)
    ]
    chance.shuffle(found)  # Of an option's values, the last one stays.
    return list({each.option.keys: each for each in found}.values())


_exists = functools.cache(candidates.exists)


def _recipe(chance: random.Random, changes: Sequence[steps.Change]) -> steps.Recipe:
    recipe: steps.Recipe = ()
    for change in (*chance.sample(changes, chance.choice((3, 8, 16))), steps.ORDER, steps.TWEAK):
        recipe = steps.changed(recipe, change, chance)
    return recipe
