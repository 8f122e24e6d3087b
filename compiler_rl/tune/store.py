"""Checking what the search has found by a real build, and storing the best of it as a policy."""

import functools
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from compiler_rl.advisors import route
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, options
from compiler_rl.llvm.options import Option
from compiler_rl.policy import file
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import Table
from compiler_rl.policy.tuned import TunedPolicy
from compiler_rl.problems.inlining import compilation, frames
from compiler_rl.tune.build import Build, Builder, BuildError
from compiler_rl.tune.check_command import CheckCommand
from compiler_rl.tune.state import Folder


class Demands(NamedTuple):
    """What a result has to meet, besides being smaller."""

    max_frame_growth: int | None = None
    check_command: str | None = None

    def frame_flaw(self, default: Build, build: Build) -> str | None:
        if self.max_frame_growth is not None:
            for name, grown in frames.growth(default.frames, build.frames).items():
                if grown > self.max_frame_growth:
                    return f"the stack frame of {name} grows to {build.frames[name]} bytes"
        return None


class Offer(NamedTuple):
    """A build exactly as the launcher will repeat it from `policy`."""

    build: Build
    policy: TunedPolicy
    failure: str | None  # Of the user's check.


class Store:
    def __init__(
        self,
        corpus: Corpus,
        network: PortablePolicy,
        folder: Folder,
        collector: Collector,
        builder: Builder,
        default: Build,
        demands: Demands,
    ) -> None:
        self._network, self._folder, self._builder = network, folder, builder
        self._default, self._demands = default, demands
        modules = builder.modules.values()
        for_speed = (each for each in modules if not compilation.is_advised(each))
        metadata = {**network.metadata, **collector.problem.policy_metadata()}
        by_plugin = collector.executor.plugin and not route.needs_channel(metadata)
        self._metadata = {
            **network.metadata,
            "llvm_version": collector.toolchain.version,
            "triple": cc1.value_of(next(iter(modules)).arguments, "-triple"),
            "program": corpus.name,
            "route": route.PLUGIN if by_plugin else route.CHANNEL,
            "lto": corpus.link and corpus.link.lto,
            "sources_for_speed": sorted({_source(each.arguments) for each in for_speed}),
            "default_bytes": default.flash_bytes,
        }
        names = [*builder.modules, *([LINK] if corpus.link else [])]
        parts = ([corpus.load(name)[0].content for name in names], collector.problem, demands)
        described = ascii((parts, sorted(self._metadata.items()))).encode()
        self._metadata["setting"] = hashlib.sha256(described + file.encode(network)).hexdigest()
        # The stored policy is the one to beat only if it was made for this very build.
        stored = folder.load_policy()
        same = stored and stored.metadata.get("setting") == self._metadata["setting"]
        self.best: Mapping[str, Any] = stored.metadata if stored and same else {}
        self.check = CheckCommand(demands.check_command) if demands.check_command else None
        if self.check and (failure := self.check.failure(default.image.code, None)):
            raise InputError(f"The plain build does not pass the check: {failure}")

    def building(
        self, tables: Mapping[str, Table], chosen: Sequence[Option]
    ) -> Callable[[], Offer]:
        """A job for a lane, whose result goes to `consider`."""
        return functools.partial(self._build, tables, tuple(chosen))

    def consider(self, offer: Offer | BuildError) -> str:
        """Stores `offer` if it is sound and the best yet. Returns the news."""
        if isinstance(offer, BuildError):
            return f"not stored, because {offer}"
        size, default = offer.build.flash_bytes, self._default.flash_bytes
        news = f"{size:,} bytes of flash, {1 - size / default if default else 0:z.2%} smaller"
        flaw = offer.failure or self._demands.frame_flaw(self._default, offer.build)
        if not flaw and size > self.best.get("tuned_bytes", default):
            flaw = f"{'the stored policy' if self.best else 'the default'} is smaller"
        if flaw:
            return f"{news}; not stored, because {flaw}"
        self._folder.save_policy(offer.policy)
        self.best = offer.policy.metadata
        return news

    def _build(self, tables: Mapping[str, Table], chosen: tuple[Option, ...]) -> Offer:
        build, decisions = self._builder.storable(self._builder.by_tables(tables, chosen), chosen)
        own = {"tuned_bytes": build.flash_bytes, **options.as_metadata(chosen)}
        policy = TunedPolicy.of(decisions, self._network, self._metadata | own)
        failure = self.check.failure(build.image.code, policy) if self.check else None
        return Offer(build, policy, failure)


def _source(arguments: Sequence[str]) -> str:
    return os.path.basename(cc1.value_of(arguments, "-main-file-name") or "")
