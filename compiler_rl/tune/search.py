"""The search: plan many experiments, build with all of them, keep those that won."""

import random
from collections.abc import Mapping, Sequence

from compiler_rl import progress
from compiler_rl.collect.task import derive_seed
from compiler_rl.corpus.corpus import LINK
from compiler_rl.tune import judge, plan
from compiler_rl.tune.build import FORBIDDEN, Builder, BuildError
from compiler_rl.tune.moves import Move
from compiler_rl.tune.program import Program, kept_copies
from compiler_rl.tune.state import State
from compiler_rl.tune.table import Table, table_of


class Search:
    def __init__(self, builder: Builder, state: State, seed: int) -> None:
        """Starts from the tables of `state`, and from the network where they are silent."""
        self._builder, self._state, self._seed = builder, state, seed
        self._most_moves: int | None = None  # After a build has failed.
        self.settle()

    @property
    def saving(self) -> int:
        """Bytes of functions, against the default. Only `settle` and a link confirm it."""
        return self._builder.default.sizes.total() - self._program.sizes.total()

    def settle(self) -> None:
        """Builds with just the decisions kept so far, or the default's where those are better."""
        builder, tables = self._builder, self._state.tables
        try:
            program = builder.build(tables)
            if worse := _worse_than_default(program, builder.default):
                program = builder.build(_tables(program), as_default=worse)
        except BuildError as error:
            progress.say(f"Starting from the default's decisions, because {error}")
            program = None
        if program is None or program.sizes.total() > builder.default.sizes.total():
            program = builder.build({}, as_default=set(builder.default.modules))
        self._adopt(program)

    def step(self) -> bool:
        """One iteration. False if there is nothing left to try."""
        state, before = self._state, self._program
        chance = random.Random(derive_seed(self._seed, state.iterations))
        moves = plan.plan(before, state.beliefs, chance)[: self._most_moves]
        if not moves:
            return False
        state.iterations += 1
        flips = [flip for move in moves for flip in move.flips]
        tables = {name: table_of(outcome, flips) for name, outcome in before.modules.items()}
        try:
            after = self._builder.build(tables, declined={f.callee for f in flips if not f.inline})
        except BuildError as error:  # The image no longer fits its memory, say.
            progress.say(f"Trying fewer moves at once, because {str(error).splitlines()[0]}")
            self._most_moves = max(len(moves) // 2, 1)
            for move in moves:
                state.beliefs.note_try(move.flips, conclusive=len(moves) == 1)
            return True
        self._most_moves = self._most_moves and 2 * self._most_moves
        verdict = judge.judge(before, after, flips)
        self._learn(moves, verdict, after)
        self._adopt(verdict.program)
        if self.saving < -FORBIDDEN // 2:  # A frame grew as a side effect of moves elsewhere.
            self.settle()
        return True

    def _adopt(self, program: Program) -> None:
        self._program, self._state.tables = program, _tables(program)

    def _learn(self, moves: Sequence[Move], verdict: judge.Verdict, after: Program) -> None:
        beliefs = self._state.beliefs
        move_of = {flip: index for index, move in enumerate(moves) for flip in move.flips}
        confounded = set()
        for unit in verdict.units:
            involved = {move_of[flip] for flip in unit.flips}
            if len({flip.callee for flip in unit.flips}) > 1 and len(involved) > 1:
                confounded |= involved
            # A pair that lost says nothing about either of its moves alone.
            telling = unit in verdict.kept or not any(moves[index].paired for index in involved)
            if telling and unit.change < FORBIDDEN // 2:
                beliefs.observe(unit.flips, unit.change)
        for index, move in enumerate(moves):
            beliefs.note_try(move.flips, conclusive=index not in confounded)
            callee = move.flips[0].callee
            if move.whole and not move.paired and move.flips[0].inline and after.sizes[callee]:
                beliefs.stuck.add(callee)
        for unit in verdict.kept:
            beliefs.edits.update(unit.functions)
        for program in (after, verdict.program):
            beliefs.sizes |= {name: n for name, n in program.sizes.items() if n < FORBIDDEN}


def _tables(program: Program) -> dict[str, Table]:
    return {name: table_of(outcome) for name, outcome in program.modules.items()}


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

    def linked_bytes(names: set[str], functions: Mapping[str, Mapping]) -> int:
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
