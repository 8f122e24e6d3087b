"""Storing the best result, once it has passed the user's test and a build from source."""

import hashlib
import importlib.metadata
import os
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl import progress
from compiler_rl.advisors import inliners, route
from compiler_rl.binary import loaded, same_code
from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.corpus import LINK, Module
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import cc1
from compiler_rl.policy import decisions, file, objectives
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search import verification
from compiler_rl.search.choices import Choices
from compiler_rl.search.commands import CheckCommand, SpeedCommand
from compiler_rl.search.folder import PLAIN, TUNED, Folder
from compiler_rl.search.lever import Context, Result
from compiler_rl.search.offers import Offer
from compiler_rl.search.verification import Rejected, SourceBuild, Verification, Verified

_KEPT = 3  # Offers to fall back on, should a build from source reject the best.
_COMMAND = "your --check_command"


class Store:
    """With a `source` to build from, which takes long, nothing is stored until `finish`."""

    def __init__(self, context: Context, folder: Folder, source: SourceBuild | None) -> None:
        self._context, self._folder, self._builder = context, folder, context.builder
        settings, plain = context.settings, context.plain
        self._total = f"tuned_{context.objective.unit}"
        self.plain = Decisions(self._describe())
        self._verification = source and Verification(
            source, plain.images, context.checks, skip_hot=settings.rules.skip_hot
        )
        self._waiting: list[Offer] = []
        script = settings.demands.check_command
        self.command = CheckCommand(script) if script else None
        if self.command and (failure := self.command.failure(plain.images, None)):
            raise InputError(f"The plain build does not pass the check: {failure}")
        script, most = settings.demands.speed_command, settings.demands.max_slowdown
        self._speed = SpeedCommand(script, plain.images, most) if script else None
        self._tested: Sequence[bytes] = ()  # The last images that the command has passed.
        # The stored result is the one to beat only if it was made here, for this very build.
        self._key, mark = self._build_key(), folder.private / "stored-for"
        is_same = context.stored and mark.exists() and mark.read_text() == self._mark()
        self.best: Mapping[str, Any] = context.stored.metadata if context.stored and is_same else {}

    @property
    def is_deferred(self) -> bool:
        return bool(self._verification)

    @property
    def cost(self) -> int:
        """The search's own figure for the stored result. A build from source may have another."""
        return int(self.best.get("measured", self.best[self._total]))

    def test(self, result: Result) -> str | None:
        """Why the user's command fails on `result`, if it does."""
        return self._failure(result.build.images, self._policy(result.decisions))

    def consider(self, offer: Offer) -> None:
        """Stores `offer`, now or at the end, if it is the best."""
        if not self._beats_stored(offer):
            return
        if self._verification:
            self._waiting = sorted([offer, *self._waiting], key=lambda each: each.cost)[:_KEPT]
        else:
            self._save(offer, Verified(self._context.plain.images, offer.result.build.images))

    def prefer(self, offer: Offer) -> None:
        """Stores `offer` at the end, although others may be smaller."""
        self._waiting = [] if offer.result.choices == Choices() else [offer, *self._waiting]
        self.best = {}

    def finish(self, plain: Offer) -> None:
        """Leaves a result in the folder, which is the `plain` build if no other is better."""
        for offer in self._waiting:
            try:
                self._save(offer, self._verified(offer))
                return
            except Rejected as cause:
                progress.say(f"Taking back the result of {offer.cost:,} bytes, because {cause}.")
        if not self.best:
            nothing = Decisions({**self.plain.settings, "plain": True})
            result, images = plain.result._replace(decisions=nothing), plain.result.build.images
            if failure := self.test(result):
                raise Error(f"Even the default's decisions do not pass the check: {failure}")
            self._save(Offer(result, plain.cost), Verified(images, images))

    def _beats_stored(self, offer: Offer) -> bool:
        return not self.best or offer.cost < self.cost

    def _verified(self, offer: Offer) -> Verified:
        assert self._verification
        progress.say("Building the result from your sources, twice.")
        policy = self._policy(offer.result.decisions)
        verified = self._verification.of(policy, offer.result.build.images)
        is_tested = self._tested and not verification.differences(self._tested, verified.tuned)
        if not is_tested and (failure := self._failure(verified.tuned, policy)):
            raise Rejected(failure)
        return verified

    def _failure(self, images: Sequence[bytes], policy: NamedPolicy) -> str | None:
        failure = self.command.failure(images, policy) if self.command else None
        failure = failure or (self._speed.failure(images) if self._speed else None)
        self._tested = () if failure else images
        return failure

    def _save(self, offer: Offer, images: Verified) -> None:
        found = offer.result.decisions
        settings = {**found.settings, self._total: offer.cost}
        if self._context.objective.name == objectives.SIZE:
            settings |= _real_sizes(settings, images) | self._figures(images)
        if not settings.get("plain"):
            settings |= self._record(images)
        policy = self._policy(found._replace(settings=settings))
        self._folder.save_policy(policy)
        self._folder.save_images({PLAIN: images.plain, TUNED: images.tuned})
        (self._folder.private / "stored-for").write_text(self._mark())
        self.best = policy.metadata

    def _figures(self, images: Verified) -> dict[str, Any]:
        """For the summary. A region has its target's number, its name, its use and its length."""
        both = map(self._context.goal.usage, (images.plain, images.tuned))
        regions = [
            [number, name, before[name].used, after[name].used, after[name].length]
            for number, (before, after) in enumerate(zip(*both, strict=True))
            for name in after
        ]
        speed = self._speed and [self._speed.plain, self._speed.count(images.tuned)]
        figures = {
            "regions": regions,
            "run_time": speed,
            "missing": self._context.goal.missing(images.tuned),
        }
        return {key: value for key, value in figures.items() if value}

    def _record(self, images: Verified) -> dict[str, Any]:
        """What was checked, and what a later link is held to."""
        context = self._context
        if not (inspection := context.checks.inspection):
            return {"checked": [_COMMAND] * bool(self.command)}
        outputs, listed = context.settings.scope.get("outputs", [""]), []
        for output, image, names in zip(outputs, images.tuned, self._builder.names, strict=True):
            modules = filter(self._builder.is_advised, self._builder.modules_of(names))
            made, sources = Elf(image), sorted(map(_source, modules))
            size, digest = made.sizes().flash, loaded.digest(made)
            listed.append({"output": output, "flash": size, "digest": digest, "sources": sources})
        return {
            "checked": [
                *images.checked,
                *inspection.names,
                *[same_code.NAME] * bool(self._builder.kept),
                *[_COMMAND] * bool(self.command),
            ],
            "images": listed,
            "stacks": [
                [output, entry, *numbers]
                for output, summary in zip(outputs, inspection.summaries(images.tuned), strict=True)
                for entry, numbers in sorted(summary.items())
            ],
        }

    def _policy(self, found: Decisions) -> NamedPolicy:
        if found.settings.get("plain"):
            return NamedPolicy(found, None)
        network = self._builder.fallback
        needs = {"needs_plugin": inliners.needs_plugin(network, found.recipes)}
        return NamedPolicy(found._replace(settings={**found.settings, **needs}), network)

    def _describe(self) -> dict[str, Any]:
        """The settings that say what a result is for."""
        context, builder = self._context, self._builder
        modules, objective = builder.modules.values(), context.objective
        links = (each.link for each in builder.corpora if each.link)
        about = {
            "llvm_version": builder.toolchain.version,
            "triples": sorted({cc1.value_of(each.arguments, "-triple") or "" for each in modules}),
            "program": " + ".join(corpus.name for corpus in builder.corpora),
            "lto": next((each.lto for each in links if each.lto), None),
            "route": route.PLUGIN if builder.uses_plugin else route.CHANNEL,
            "max_stack_growth": context.settings.demands.max_stack_growth,
            f"default_{objective.unit}": objective.total(context.plain),
            **context.settings.scope,
        }
        if context.settings.demands.keep:
            about |= {"keep": list(context.settings.demands.keep), "kept": sorted(builder.kept)}
        if objective.name == objectives.SPEED:
            return {**about, "objective": objective.name}
        for_speed = {_source(each) for each in modules if not builder.is_advised(each)}
        return {**about, "sources_for_speed": sorted(for_speed)}

    def _build_key(self) -> str:
        builder, settings = self._builder, self._context.settings
        links = [corpus.load(LINK)[0] for corpus in builder.corpora if corpus.link]
        contents = [each.content for each in (*builder.modules.values(), *links)]
        # An earlier release's result may owe its size to what has since been withdrawn.
        release = importlib.metadata.version("compiler-rl"), decisions.VERSION
        inputs = (release, contents, settings.rules, settings.demands, self.plain.settings)
        weights = file.encode(builder.fallback) if builder.fallback else b""
        return hashlib.sha256(ascii(inputs).encode() + weights).hexdigest()

    def _mark(self) -> str:
        """Stands for this build and the result in the folder, which git may have replaced."""
        path = self._folder.path / decisions.FILE_NAME
        text = path.read_bytes() if path.exists() else b""
        return hashlib.sha256(self._key.encode() + text).hexdigest()


def _real_sizes(settings: Mapping[str, Any], images: Verified) -> dict[str, int]:
    """The sizes of `images` in place of the search's own, where the two differ."""
    plain, tuned = verification.flash(images.plain), verification.flash(images.tuned)
    if (plain, tuned) == (settings["default_bytes"], settings["tuned_bytes"]):
        return {}
    shift = plain - settings["default_bytes"]
    sizes = {key: size + shift for key, size in settings.items() if key.endswith("_bytes")}
    return {**sizes, "tuned_bytes": tuned, "measured": settings["tuned_bytes"]}


def _source(module: Module) -> str:
    return os.path.basename(cc1.value_of(module.arguments, "-main-file-name") or "")
