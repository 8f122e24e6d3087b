"""The search: plan many experiments, build with all of them, keep those that won."""

import dataclasses
import functools
import math
import random
from collections.abc import Mapping, Sequence

from compiler_rl import progress
from compiler_rl.binary.size.linker import Cost
from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit import judge
from compiler_rl.credit.program import EVERY, Flip, Program, kept_copies
from compiler_rl.policy.table import Table
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.lever import Context, Experiment, Turn
from compiler_rl.search.levers.inlining import plan
from compiler_rl.search.levers.inlining.experiments import (
    FORBIDDEN,
    Experiments,
    choices_for,
    reverted,
)
from compiler_rl.search.levers.inlining.memory import Memory
from compiler_rl.search.levers.inlining.moves import Move

# The kinds of iteration. A late one changes only what an LTO link decides, and compiles nothing.
_LATE, _WHOLE = "late", "whole"
_WHOLE_COST = 3.0  # In late ones. Without a deadline it is not measured, so that a seed repeats.
_BLIND_SHARE = 0.3  # Of the iterations, if a learner is to get the moves.
_REPAIRS = 6  # Builds in which to bring the start within the bound on the stack.
_SETTLE_EVERY = 24  # Iterations, after which a build without experiments corrects any drift.


@dataclasses.dataclass(eq=False)
class _Pass:
    """A build that is under way."""

    kind: str
    moves: Sequence[Move]
    before: Program
    since: set[str] = dataclasses.field(default_factory=set)  # What others have changed meanwhile.


class Search:
    def __init__(self, context: Context, base: Choices, memory: Memory) -> None:
        """Starts from the tables of `memory`, or else the network, where they beat the default."""
        self.base, self._builder, self._state = base, context.builder, memory
        self._choices = choices = choices_for(base, context.settings.demands)
        self._running: list[_Pass] = []
        self._most_moves: int | None = None  # After a build has failed.
        self._unsettled = 0
        self._on_move = context.settings.on_move
        plain, start = context.lanes.run(
            lambda: context.builder.by_heuristic(choices, record=True),
            lambda: context.builder.build(choices._replace(tables=memory.tables), guess=True),
        )
        if isinstance(plain, BuildError):
            raise plain
        if not isinstance(start, BuildError):
            memory.beliefs.guesses.add(start.sites)
        self._experiments = Experiments.of(context, plain)
        self._default = program = self._experiments.program(plain)
        try:
            program = min(self._improved(start), program, key=lambda each: each.bytes)
        except BuildError as error:
            progress.say(f"Starting from the default's decisions, because {error}")
        self._program = self._settled = program

    @property
    def saving(self) -> float:
        """Bytes against the default's decisions. Only a real build confirms it."""
        return self._default.bytes - self._program.bytes

    @property
    def seconds(self) -> float:
        """About the wall time of the cheapest kind of iteration."""
        return self._builder.seconds(compiling=not self._builder.is_lto)

    def tables(self) -> dict[str, Table]:
        """The decisions that have been kept so far."""
        return self._program.tables()

    def default_tables(self) -> dict[str, Table]:
        """The heuristic's decisions under the chosen options."""
        return self._default.tables()

    def changes(self) -> list[frozenset[str]]:
        """The functions of each move that leads from the default to here, the best move first."""
        default, tuned = self._default.tables(), self.tables()
        flips = {
            Flip(*pair, any(answers), EVERY, copies=1, growth=0): None
            for name, table in tuned.items()
            for pair, answers in table.items()
            if answers != default.get(name, {}).get(pair)
        }
        moves = judge.judge(self._default, self._program, list(flips)).moves
        return [frozenset(each.hosts) for each in sorted(moves, key=lambda each: each.bytes)]

    def propose(self, turn: Turn) -> Experiment | None:
        """The next iteration, or None if there is nothing left to try."""
        is_due = self._unsettled >= _SETTLE_EVERY
        is_due &= turn.seconds > _SETTLE_EVERY / 2 * self.seconds
        is_settling = any(not each.moves for each in self._running)
        if (is_due or self._program.bytes > FORBIDDEN / 2) and not is_settling:
            self._unsettled = 0
            return self._experiment(_Pass(_WHOLE, (), self._program))
        chance, beliefs = random.Random(turn.seed), self._state.beliefs
        busy = {flip[:2] for each in self._running for move in each.moves for flip in move.flips}
        blind = bool(self._on_move) and chance.random() < _BLIND_SHARE
        for kind in self._kinds(turn.seconds):
            late = kind == _LATE
            if moves := plan.plan(
                self._program, beliefs, chance, late=late, busy=busy, blind=blind
            ):
                self._unsettled += 1
                return self._experiment(_Pass(kind, moves[: self._most_moves], self._program))
        return None

    def _kinds(self, seconds: float) -> list[str]:
        """The one that has saved most for its cost comes first."""
        if not self._builder.is_lto:
            return [_WHOLE]
        # A whole iteration compiles twice: with its moves, and later with those that won.
        whole = 2 * self._builder.seconds(compiling=True) - self.seconds
        if 2 * (whole + self.seconds) > seconds:
            return [_LATE]
        cost = _WHOLE_COST if seconds == math.inf else whole / self.seconds
        yields = self._state.yields
        is_late_better = yields.get(_LATE, math.inf) >= yields.get(_WHOLE, 0) / cost
        return [_LATE, _WHOLE] if is_late_better else [_WHOLE, _LATE]

    def _experiment(self, started: _Pass) -> Experiment:
        flips = [flip for move in started.moves for flip in move.flips]
        self._running.append(started)
        return Experiment(
            self._choices._replace(tables=started.before.tables(flips)),
            functools.partial(self._hear, started),
            is_iteration=bool(flips),
            declined={flip.callee for flip in flips if not flip.inline},
        )

    def _hear(self, finished: _Pass, build: Build | BuildError) -> float:
        self._running.remove(finished)
        moves, state = finished.moves, self._state
        if isinstance(build, BuildError):  # The image no longer fits its memory, say.
            progress.say(f"Trying fewer moves at once, because {str(build).splitlines()[0]}")
            self._most_moves = max(len(moves) // 2, 1)
            for move in moves:
                state.beliefs.note_try(move.flips, conclusive=len(moves) == 1)
            return 0
        after, flips = self._experiments.program(build), [f for move in moves for f in move.flips]
        too_deep = self._experiments.too_deep(build)
        since = finished.since | too_deep if moves else finished.since
        verdict = judge.judge(finished.before, after, flips, self._program, since)
        program, changed, saved = verdict.program, verdict.changed, 0.0
        if moves:
            self._most_moves = self._most_moves and 2 * self._most_moves
            self._learn(finished, verdict, after)
            saved = max(min(self._program.bytes - program.bytes, self._default.bytes), 0)
            state.yields[finished.kind] = (state.yields.get(finished.kind, saved) + saved) / 2
            state.yields.setdefault(_WHOLE, saved / 2)  # A guess, until one has run.
        elif program.bytes < FORBIDDEN / 2:
            self._settled = program
        else:  # A frame has grown too much as a side effect of moves elsewhere.
            program, changed = self._settled, {*program.sizes, *self._settled.sizes}
        for other in self._running:
            other.since |= changed
        self._program = program
        return saved

    def _improved(self, build: Build | BuildError) -> Program:
        """The program of `build`, with the default's decisions where those are better or needed."""
        if isinstance(build, BuildError):
            raise build
        experiments, default = self._experiments, self._default.tables()
        program, tables = experiments.program(build), build.tables()
        if worse := _worse_than_default(program, self._default):
            tables |= {name: default[name] for name in worse}
            build = self._builder.build(self._choices._replace(tables=tables))
        guilty = set[str]()
        for _ in range(_REPAIRS):
            if not (more := experiments.too_deep(build)):
                break
            guilty |= more
            repaired = reverted(tables, default, guilty)
            build = self._builder.build(self._choices._replace(tables=repaired))
        if experiments.too_deep(build):
            raise BuildError("the stack gets too deep with the others")
        return experiments.program(build) if worse or guilty else program

    def _learn(self, finished: _Pass, verdict: judge.Verdict, after: Program) -> None:
        beliefs, moves = self._state.beliefs, finished.moves
        move_of = {flip: index for index, move in enumerate(moves) for flip in move.flips}
        confounded = set()
        for measured in verdict.moves:
            involved = {move_of[flip] for flip in measured.flips}
            is_mixed = len({flip.callee for flip in measured.flips}) > 1 and len(involved) > 1
            if self._on_move and abs(measured.bytes) < FORBIDDEN / 2:
                self._on_move(measured)
            if is_mixed or measured.is_stale:
                confounded |= involved
            # A pair that lost says nothing about either of its moves alone.
            telling = measured.is_kept or not any(moves[index].paired for index in involved)
            if telling and abs(measured.call_bytes) < FORBIDDEN / 2:
                beliefs.observe(measured.flips, measured.call_bytes)
        for index, move in enumerate(moves):
            beliefs.note_try(move.flips, conclusive=index not in confounded)
            if move.whole and not move.paired and move.flips[0].inline:
                beliefs.stuck.update(filter(after.size, move.whole))
        beliefs.edits.update(name for each in verdict.moves if each.is_kept for name in each.hosts)
        for program in (after, verdict.program):
            beliefs.sizes |= {name: n for name, n in program.sizes.items() if n < FORBIDDEN}


def _worse_than_default(program: Program, default: Program) -> set[str]:
    """The modules that make the link smaller by going back to the default, taken one by one."""
    if LINK in program.modules:  # Under LTO no function's size is one module's doing.
        return set()
    order = {name: index for index, name in enumerate(program.modules)}
    chosen = {name: outcome.functions for name, outcome in program.modules.items()}
    holders = {
        name: sorted(
            {*program.holders.get(name, ()), *default.holders.get(name, ())}, key=order.__getitem__
        )
        for name in {*program.holders, *default.holders}
    }

    def linked_bytes(names: set[str], functions: Mapping[str, Mapping[str, Cost]]) -> float:
        copies = ({m: functions[m][n] for m in holders[n] if n in functions[m]} for n in names)
        return sum(copy.size for each in copies for copy in kept_copies(each).values())

    worse = set()
    for module, outcome in default.modules.items():
        own = chosen[module]
        names = {*own, *outcome.functions}
        before, chosen[module] = linked_bytes(names, chosen), outcome.functions
        if linked_bytes(names, chosen) < before:
            worse.add(module)
        else:
            chosen[module] = own
    return worse
