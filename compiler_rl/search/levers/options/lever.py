"""Finding the whole-build options under which the program is smallest.

Those that nearly always win are tried together first. Then each candidate is added to the best set
so far, or taken out of it, in the order of what that promises. An option with a range moves on to
the values beside the one that it has.
"""

import functools
import glob
import math
from collections.abc import Callable, Set
from typing import Any

from compiler_rl import progress
from compiler_rl.binary.inspection import STACK
from compiler_rl.errors import InputError
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.symbols import member_name
from compiler_rl.policy.decisions import Exemption
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.lever import Context, Experiment, Lever, Result, Turn
from compiler_rl.search.levers.options import candidates
from compiler_rl.search.levers.options.candidates import Candidate

_Options = tuple[Option, ...]
# Per cent. Taking out an option that nearly always wins promises no more than this.
_DOUBT = 0.03
_COMPILING_COST = 3  # Of a whole build, in links.


class OptionsLever(Lever):
    name = "options"

    def __init__(self, context: Context, state: Any) -> None:
        super().__init__(context, state)
        earlier = options.stored(state or (context.stored.metadata if context.stored else {}))
        if earlier and not context.settings.options:
            raise InputError(
                "The folder holds a result with options, which --nooptions would throw away. "
                "Choose another --output_path."
            )
        self._candidates = candidates.usable(context) if context.settings.options else []
        known = {each.option[1:]: each.option for each in self._candidates}  # By all but the name.
        self._chosen = tuple(known[each[1:]] for each in earlier if each[1:] in known)
        self._tried: set[str] = set(state["tried"]) if state else set()
        self._is_new = not (self._tried or earlier)
        self._base: Choices | None = None  # What every experiment has, besides its options.
        self._sizes: dict[frozenset[Option], float] = {}
        self._waiting: list[Candidate] = []
        self._failing = set[Option]()

    def begin(self, before: Result, best: Result) -> None:
        is_first = self._base is None
        # Recipes were chosen for the present options, and would speak against any other.
        base = before.choices if is_first else best.choices._replace(recipes={})
        if base._replace(options=()) == self._base:
            return
        self._base = base._replace(options=())
        self._sizes = {frozenset(): before.build.flash_bytes} if is_first else {}
        self._tried = self._tried if is_first else set()
        likely = (each.option for each in reversed(self._candidates) if each.likely)
        first = functools.reduce(_toggled, likely, _Options()) if self._is_new else self._chosen
        self._is_new = False
        if frozenset(first) not in self._sizes:
            build = functools.partial(self.context.builder.build, self._with(first))
            self._note(first, "the first set of options", self.context.lanes.run(build)[0])
        if is_first:
            self._chosen = min((), first, key=self._rank)
        self._waiting = sorted(filter(self._is_due, self._candidates), key=self._promise)[::-1]

    def propose(self, turn: Turn) -> Experiment | None:
        for each in self._waiting:
            is_quick = self.context.builder.seconds(compiling=self._compiles(each)) < turn.seconds
            if is_quick and each.option not in self._failing:
                self._waiting.remove(each)
                hear = functools.partial(self._hear, each, self._chosen)
                choices = self._with(_toggled(self._chosen, each.option))
                return Experiment(choices, hear, is_iteration=False)
        return None

    def apply(self, before: Result) -> Choices:
        return self._set(before.choices, self._chosen)

    def changes(self, before: Result) -> list[frozenset[str]]:
        chosen = (each.option for each in self._candidates if each.option in self._chosen)
        return [frozenset([each.name]) for each in chosen]

    def without(self, choices: Choices, names: Set[str]) -> Choices:
        return self._set(choices, tuple(each for each in choices.options if each.name not in names))

    def take_back(self, choices: Choices, functions: Set[str]) -> Choices:
        undo = candidates.undoing(choices.options)
        if not (undo and self.context.builder.can_exempt):
            return choices
        exempt = {*choices.exemption.exempt, *(glob.escape(member_name(n)) for n in functions)}
        return choices._replace(exemption=Exemption(tuple(sorted(exempt)), undo))

    def narrow(self, before: Result, passes: Callable[[Choices], bool]) -> None:
        """Of two options that only fail together, the one that promises more stays."""
        sound: _Options = ()
        for option in (each.option for each in self._candidates if each.option in self._chosen):
            if passes(self._set(before.choices, (*sound, option))):
                sound = (*sound, option)
            else:
                progress.say(f"Dropping the option {option.name}.")
                self._tried.add(option.name)
                self._failing.add(option)
        self._chosen = sound

    def write(self, result: Result) -> Result:
        settings = {**result.decisions.settings, **options.as_metadata(result.choices.options)}
        if result.choices.exemption.exempt:
            settings |= result.choices.exemption._asdict()
        return result._replace(decisions=result.decisions._replace(settings=settings))

    def state(self) -> Any:
        return {**options.as_metadata(self._chosen), "tried": sorted(self._tried)}

    def _hear(self, tried: Candidate, base: _Options, build: Build | BuildError) -> float:
        trying, before = _toggled(base, tried.option), self._chosen
        self._note(trying, f"the option {tried.option.name}", build, self._size(base))
        self._tried.add(tried.option.name)
        is_better = self._rank(trying) < self._rank(base)
        # A value that loses to none at all may still be on the way to one that wins.
        beside = (self._size(_toggled(base, each)) for each in tried.neighbours)
        is_downhill = self._size(trying) < min(beside, default=0) or tried.is_first
        if tried.option in trying and (is_better or is_downhill):
            self._queue_beside(tried, at_once=is_better)
        if not is_better:
            return 0
        if before == base or self._rank(trying) < self._rank(before):
            self._chosen = trying
        if before != base:  # Another has won meanwhile. The one that is left out gets a new try.
            left_out = set(before) ^ set(base) if self._chosen == trying else {tried.option}
            self._waiting[:0] = [each for each in self._candidates if each.option in left_out]
        saved = self._size(before) - self._size(self._chosen)
        return saved if math.isfinite(saved) else 0

    def _queue_beside(self, tried: Candidate, *, at_once: bool) -> None:
        beside = [each for each in self._candidates if each.option in tried.neighbours]
        beside = [each for each in beside if each.option.name not in self._tried]
        others = [each for each in self._waiting if each not in beside]
        self._waiting = [*beside, *others] if at_once else [*others, *beside]

    def _note(
        self, chosen: _Options, what: str, build: Build | BuildError, to_beat: float = math.inf
    ) -> None:
        if isinstance(build, BuildError):
            flaws = [str(build)]
        else:
            self._sizes[frozenset(chosen)] = build.flash_bytes
            wins = build.flash_bytes <= to_beat
            findings = self.context.checks.findings(build) if wins else []
            # The functions that get too deep a stack are exempted once the set is offered.
            flaws = [
                each.message
                for each in findings
                if not (each.check == STACK and self.context.builder.can_exempt)
            ]
        if flaws:
            progress.say(f"Skipping {what}, because {flaws[0].splitlines()[0]}")
            self._sizes[frozenset(chosen)] = math.inf

    def _with(self, chosen: _Options) -> Choices:
        assert self._base
        return self._set(self._base, chosen)

    def _set(self, choices: Choices, chosen: _Options) -> Choices:
        """An option could make placed code call a routine, or read a table, that is elsewhere."""
        exempt = {*choices.exemption.exempt, *self.context.builder.protection.placed}
        undo = candidates.undoing(chosen) if exempt else ()
        exemption = Exemption(tuple(sorted(exempt)), undo) if undo else Exemption()
        return choices._replace(options=chosen, exemption=exemption)

    def _is_due(self, candidate: Candidate) -> bool:
        """Of a range, only the value to start with, or else the chosen one and those beside it."""
        option, is_set = (
            candidate.option,
            any(e.keys == candidate.option.keys for e in self._chosen),
        )
        is_near = not set(self._chosen).isdisjoint((option, *candidate.neighbours))
        return option.name not in self._tried and (is_near if is_set else candidate.is_first)

    def _promise(self, candidate: Candidate) -> float:
        saving = _DOUBT if candidate.option in self._chosen else candidate.expected
        return saving / (_COMPILING_COST if self._compiles(candidate) else 1)

    def _compiles(self, candidate: Candidate) -> bool:
        """Whether trying it takes more than a link."""
        return bool(options.for_compile([candidate.option], (), lto=self.context.builder.is_lto))

    def _rank(self, chosen: _Options) -> tuple[float, int]:
        """An option that saves nothing is better left out."""
        return self._size(chosen), len(chosen)

    def _size(self, chosen: _Options) -> float:
        return self._sizes.get(frozenset(chosen), math.inf)


def _toggled(chosen: _Options, option: Option) -> _Options:
    """`chosen` without `option` if it is there, and else with it in place of its alternatives."""
    others = tuple(each for each in chosen if each.keys.isdisjoint(option.keys))
    return others if option in chosen else (*others, option)
