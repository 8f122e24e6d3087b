"""Finding the whole-build options under which plain clang makes the program smallest.

Those that nearly always win are tried together first. Then each candidate is added to the best set
so far, or taken out of it, in the order of what that promises, for as long as there is time.
"""

import functools
import math
from collections.abc import Callable, Sequence

from compiler_rl import progress
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.search.build import Build
from compiler_rl.search.builder import Builder, BuildError
from compiler_rl.search.candidates import Candidate, guarded
from compiler_rl.search.lanes import Lanes
from compiler_rl.search.state import State

_Options = tuple[Option, ...]
# Per cent. Taking out an option that nearly always wins promises no more than this.
_DOUBT = 0.03
_COMPILING_COST = 3  # Of a whole build, in links.


class OptionSearch:
    def __init__(
        self,
        builder: Builder,
        lanes: Lanes,
        state: State,
        candidates: Sequence[Candidate],
        exclude: Sequence[str],
        find_flaw: Callable[[Build, Build], str | None],
    ) -> None:
        """Goes on from the options of `state`, and keeps them up to date.

        `find_flaw` gets the plain build and another, and says what rules the other out.
        """
        self._builder, self._lanes, self._state = builder, lanes, state
        self._find_flaw = find_flaw
        self._sizes: dict[frozenset[Option], float] = {}
        self._candidates, self._exclude = candidates, exclude

    @property
    def bytes(self) -> int:
        """Of the plain build with the best options so far."""
        return int(self._size(self._state.options))

    def bytes_with(self, chosen: _Options) -> int | None:
        """Of the plain build with `chosen`, if that has been built."""
        size = self._sizes.get(frozenset(chosen), math.inf)
        return int(size) if size < math.inf else None

    def begin(self) -> Build:
        """Tries the first set beside the plain build, and returns the plain one."""
        state, built = self._state, list[Build | BuildError]()
        self._lanes.start(functools.partial(self._builder.by_heuristic, ()), built.append)
        if first := self._first(self._candidates):
            self._lanes.start(self._building(first), built.append)
        self._lanes.finish_all()
        if isinstance(default := built[0], BuildError):
            raise default
        self._sizes[frozenset()] = default.flash_bytes
        self._default = default
        if first:
            self._note(first, "the first set of options", built[1])
        allowed = guarded(self._candidates, default, self._exclude)
        self._start(first := self._first(allowed), "the first set of options")
        self._lanes.finish_all()
        state.options = min((), first, key=self._rank)
        untried = (each for each in allowed if each.option.name not in state.tried_options)
        self._untried = sorted(untried, key=self._promise, reverse=True)
        return default

    def step(self, seconds: float = math.inf) -> bool:
        """Tries one candidate per lane. False if there is none left that fits into `seconds`."""
        state, base = self._state, self._state.options
        chosen: list[Candidate] = []
        for each in self._untried:
            compiling = self._builder.seconds(compiling=self._compiles(each))
            if compiling < seconds and len(chosen) < self._lanes.count:
                chosen.append(each)
                seconds -= compiling - self._builder.seconds(compiling=False)
        self._untried = [each for each in self._untried if each not in chosen]
        tried = [each.option for each in chosen]
        for option in tried:
            self._start(_toggled(base, option), f"the option {option.name}")
        self._lanes.finish_all()
        state.tried_options |= {option.name for option in tried}
        tried.sort(key=lambda option: self._rank(_toggled(base, option)), reverse=True)
        won = [option for option in tried if self._rank(_toggled(base, option)) < self._rank(base)]
        if won:
            together = functools.reduce(_toggled, won, base)
            self._start(together, "a set of options")
            self._lanes.finish_all()
            state.options = min(_toggled(base, won[-1]), together, key=self._rank)
        return bool(tried)

    def _first(self, candidates: Sequence[Candidate]) -> _Options:
        """What an earlier run chose, or else those that nearly always win."""
        if self._state.tried_options or self._state.options:
            known = [each.option for each in candidates]
            return tuple(each for each in self._state.options if each in known)
        likely = (each.option for each in reversed(candidates) if each.likely)
        return functools.reduce(_toggled, likely, ())

    def _promise(self, candidate: Candidate) -> float:
        saving = _DOUBT if candidate.option in self._state.options else candidate.expected
        return saving / (_COMPILING_COST if self._compiles(candidate) else 1)

    def _compiles(self, candidate: Candidate) -> bool:
        """Whether trying it takes more than a link."""
        return bool(options.for_compile([candidate.option], (), lto=self._builder.is_lto))

    def _building(self, chosen: _Options) -> Callable[[], Build]:
        return functools.partial(self._builder.by_heuristic, chosen)

    def _start(self, chosen: _Options, what: str) -> None:
        if frozenset(chosen) not in self._sizes:
            self._lanes.start(self._building(chosen), functools.partial(self._note, chosen, what))

    def _note(self, chosen: _Options, what: str, build: Build | BuildError) -> None:
        flaw = (
            str(build) if isinstance(build, BuildError) else self._find_flaw(self._default, build)
        )
        if flaw:
            progress.say(f"Skipping {what}, because {flaw.splitlines()[0]}")
        size = math.inf if flaw or isinstance(build, BuildError) else build.flash_bytes
        self._sizes[frozenset(chosen)] = size

    def _rank(self, chosen: _Options) -> tuple[float, int]:
        """An option that saves nothing is better left out."""
        return self._size(chosen), len(chosen)

    def _size(self, chosen: _Options) -> float:
        return self._sizes[frozenset(chosen)]


def _toggled(chosen: _Options, option: Option) -> _Options:
    """`chosen` without `option` if it is there, and else with it in place of its alternatives."""
    others = tuple(each for each in chosen if each.keys.isdisjoint(option.keys))
    return others if option in chosen else (*others, option)
