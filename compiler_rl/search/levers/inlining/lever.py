"""Searching the answer at each call site. docs/tune.md explains the method."""

from collections.abc import Set
from typing import Any

from compiler_rl.corpus.corpus import LINK
from compiler_rl.policy import decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search import listing
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.lever import Context, Experiment, Lever, Result, Turn
from compiler_rl.search.levers.inlining import memory
from compiler_rl.search.levers.inlining.experiments import reverted
from compiler_rl.search.levers.inlining.search import Search


class InliningLever(Lever):
    name = "inlining"

    def __init__(self, context: Context, state: Any) -> None:
        super().__init__(context, state)
        self._memory = memory.decode(state) if state else memory.Memory()
        self._search: Search | None = None

    def begin(self, before: Result, best: Result) -> None:
        self._on(before.choices)

    def propose(self, turn: Turn) -> Experiment | None:
        assert self._search
        return self._search.propose(turn)

    def apply(self, before: Result) -> Choices:
        return before.choices._replace(tables=self._on(before.choices).tables())

    def take_back(self, choices: Choices, functions: Set[str]) -> Choices:
        if choices.tables is None or not self._search:
            return choices
        default = self._search.default_tables()
        return choices._replace(tables=reverted(choices.tables, default, functions))

    def changes(self, before: Result) -> list[frozenset[str]]:
        return self._on(before.choices).changes()

    def write(self, result: Result) -> Result:
        choices, build, found = result
        merged = listing.merge(self._listings(build))
        found = found._replace(calls=merged.calls, modules=merged.modules, premises=merged.premises)
        if not merged.is_exact:  # The rows do not repeat this build, so theirs takes its place.
            builder, loose = self.context.builder, found._replace(premises={})
            policy = NamedPolicy(loose._replace(recipes=choices.recipes), builder.fallback)
            build = builder.by_policy(policy, choices.options, explain=True)
            listings = self._listings(build)
            modules = listing.taken(merged.calls, listings)
            found = found._replace(
                modules=modules, premises=listing.premises(merged.calls, listings)
            )
        return Result(choices, build, found)

    def state(self) -> Any:
        if self._search:
            self._memory.tables = self._search.tables()
        return memory.encode(self._memory)

    def _on(self, base: Choices) -> Search:
        """The search on top of `base`. Other options change every size, so it then starts anew."""
        context, kept = self.context, self._memory
        if self._search and self._search.base == base:
            return self._search
        if self._search:
            kept.tables = self._search.tables()
        elif context.stored and not kept.tables:
            stored = context.builder.by_policy(context.stored, base.options, explain=False)
            kept.tables = stored.tables()
        self._search = Search(context, base, kept)
        return self._search

    def _listings(self, build: Build) -> list[tuple[str, listing.Listing]]:
        modules, outputs = self.context.builder.modules, self.context.settings.scope.get("outputs")
        stages = [
            (decisions.LINK if modules[name].thinlto_index else decisions.COMPILE, each)
            for name, each in build.compiles.items()
        ]
        for number, target in enumerate(build.targets):
            if LINK in target.modules:
                output = f":{outputs[number]}" if outputs else ""
                stages.append((f"{decisions.LINK}{output}", target.modules[LINK]))
        return [(stage, each) for stage, compiled in stages for each in compiled.listings]
