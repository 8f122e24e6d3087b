"""Checking what the search has found by a real build, and storing the best of it."""

import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from compiler_rl.advisors import inliners, route
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, options
from compiler_rl.llvm.options import Option
from compiler_rl.policy import decisions, file
from compiler_rl.policy.decisions import Decisions, Recipes
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy, Table
from compiler_rl.problems.inlining import compilation
from compiler_rl.search import demands as demanding
from compiler_rl.search import listing
from compiler_rl.search.build import Build
from compiler_rl.search.builder import Builder, BuildError
from compiler_rl.search.check_command import CheckCommand
from compiler_rl.search.demands import Demands
from compiler_rl.search.folder import PLAIN, TUNED, Folder

_REPAIRS = 4


class Findings(NamedTuple):
    tables: Mapping[str, Table]
    options: tuple[Option, ...]
    recipes: Recipes = decisions.NO_RECIPES
    # The heuristic's tables under these options, to go back to where the stack gets too deep.
    default_tables: Mapping[str, Table] = {}
    # The sizes at earlier stages of the search, by the name that they are stored under.
    milestones: Mapping[str, int] = {}


class Offer(NamedTuple):
    """A build exactly as the launcher will repeat it from `policy`."""

    build: Build
    policy: NamedPolicy
    failure: str | None  # Of the user's check.


def describe(builder: Builder, collector: Collector, outputs: Sequence[str]) -> dict[str, Any]:
    """The settings of a result that say what it is for. `outputs` confine it to those targets."""
    modules = builder.modules.values()
    confined = {"outputs": list(outputs), "sources": sorted(set(map(_source, modules)))}
    return {
        "llvm_version": collector.toolchain.version,
        "triples": sorted({cc1.value_of(each.arguments, "-triple") or "" for each in modules}),
        "program": " + ".join(corpus.name for corpus in builder.corpora),
        "lto": next(filter(None, (each.link and each.link.lto for each in builder.corpora)), None),
        **(confined if outputs else {}),
    }


class Store:
    def __init__(
        self,
        network: PortablePolicy | None,
        folder: Folder,
        collector: Collector,
        builder: Builder,
        default: Build,
        demands: Demands,
        outputs: Sequence[str] = (),
    ) -> None:
        self._network, self._folder, self._builder = network, folder, builder
        self._default, self._demands, self._outputs = default, demands, outputs
        for_speed = (each for each in builder.modules.values() if not compilation.is_advised(each))
        metadata = {**(network.metadata if network else {}), **collector.problem.policy_metadata()}
        self.uses_plugin = bool(collector.executor.plugin and not route.needs_channel(metadata))
        self._settings = {
            **describe(builder, collector, outputs),
            "route": route.PLUGIN if self.uses_plugin else route.CHANNEL,
            "sources_for_speed": sorted(set(map(_source, for_speed))),
            "default_bytes": default.flash_bytes,
        }
        links = [corpus.load(LINK)[0] for corpus in builder.corpora if corpus.link]
        contents = [each.content for each in (*builder.modules.values(), *links)]
        # An earlier release's result may owe its size to what has since been withdrawn.
        release = importlib.metadata.version("compiler-rl")
        inputs = (release, contents, collector.problem, demands, sorted(self._settings.items()))
        described = ascii(inputs)
        weights = file.encode(network) if network else b""
        self._build_key = hashlib.sha256(described.encode() + weights).hexdigest()
        self.check = CheckCommand(demands.check_command) if demands.check_command else None
        if self.check and (failure := self.check.failure(default, None)):
            raise InputError(f"The plain build does not pass the check: {failure}")
        # The stored result is the one to beat only if it was made here, for this very build.
        stored, mark = folder.load_policy(), folder.private / "stored-for"
        is_same = stored and mark.exists() and mark.read_text() == self._mark()
        self.best: Mapping[str, Any] = stored.metadata if stored and is_same else {}

    def building(self, found: Findings) -> Callable[[], Offer]:
        """A job for a lane, whose result goes to `consider`."""
        return functools.partial(self._build, found)

    def flaw(self, offer: Offer) -> str | None:
        return offer.failure or self._demands.flaw(self._default, offer.build)

    def consider(self, offer: Offer | BuildError) -> str:
        """Stores `offer` if it is sound and the best yet. Returns the news."""
        if isinstance(offer, BuildError):
            return f"not stored, because {offer}"
        size, default = offer.build.flash_bytes, self._default.flash_bytes
        news = f"{size:,} bytes of flash, {1 - size / default if default else 0:z.2%} smaller"
        flaw = self.flaw(offer)
        if not flaw and size > self.best.get("tuned_bytes", default):
            flaw = f"{'the stored policy' if self.best else 'the default'} is smaller"
        if flaw:
            return f"{news}; not stored, because {flaw}"
        self._folder.save_policy(offer.policy)
        builds = {PLAIN: self._default, TUNED: offer.build}
        self._folder.save_images({k: [t.image.code for t in b.targets] for k, b in builds.items()})
        (self._folder.private / "stored-for").write_text(self._mark())
        self.best = offer.policy.metadata
        return news

    def _mark(self) -> str:
        """Stands for this build and the result in the folder, which git may have replaced."""
        path = self._folder.path / decisions.FILE_NAME
        text = path.read_bytes() if path.exists() else b""
        return hashlib.sha256(self._build_key.encode() + text).hexdigest()

    def _build(self, found: Findings) -> Offer:
        tables, recipes, guilty = found.tables, found.recipes, set[str]()
        for _ in range(1 + _REPAIRS):
            build = self._builder.by_tables(tables, found.options, recipes=recipes, explain=True)
            made = {n for target in build.targets for m in target.modules.values() for n in m.emits}
            used = {name: steps for name, steps in recipes.items() if name in made}
            if not (more := self._demands.too_deep(self._default, build) - guilty):
                break
            guilty |= more
            tables = demanding.reverted(found.tables, found.default_tables, guilty)
            recipes = {name: steps for name, steps in recipes.items() if name not in guilty}
        merged = listing.merge(self._listings(build))
        settings = {
            **self._settings,
            **options.as_metadata(found.options),
            **found.milestones,
            "needs_plugin": inliners.needs_plugin(self._network, used),
        }
        stored = Decisions(settings, merged.calls, merged.modules, used)
        if not merged.is_exact:
            policy = NamedPolicy(stored, self._network)
            build = self._builder.by_policy(policy, found.options, explain=True)
            stored = stored._replace(modules=listing.taken(merged.calls, self._listings(build)))
        stored = stored._replace(settings={**settings, "tuned_bytes": build.flash_bytes})
        policy = NamedPolicy(stored, self._network)
        return Offer(build, policy, self.check.failure(build, policy) if self.check else None)

    def _listings(self, build: Build) -> list[tuple[str, listing.Listing]]:
        stages = [
            (
                decisions.LINK if self._builder.modules[name].thinlto_index else decisions.COMPILE,
                each,
            )
            for name, each in build.compiles.items()
        ]
        for number, target in enumerate(build.targets):
            if LINK in target.modules:
                output = f":{self._outputs[number]}" if self._outputs else ""
                stages.append((f"{decisions.LINK}{output}", target.modules[LINK]))
        return [(stage, each) for stage, compiled in stages for each in compiled.listings]


def _source(module: Module) -> str:
    return os.path.basename(cc1.value_of(module.arguments, "-main-file-name") or "")
