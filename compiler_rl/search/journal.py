"""A run's account of itself: the state that it resumes from, its curve, and its news."""

import time
from collections.abc import Sequence

from compiler_rl import progress
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.policy import objectives
from compiler_rl.search.builder import Builder
from compiler_rl.search.folder import Folder
from compiler_rl.search.lever import Lever
from compiler_rl.search.state import Point


class Journal:
    def __init__(self, folder: Folder, program: Corpus, objective: str) -> None:
        """Raises `InputError` if `folder` holds another search than that of `program`."""
        self._folder, self.state, self.stored = folder, folder.load_state(), folder.load_policy()
        if self.state.modules and set(self.state.modules).isdisjoint(program.modules):
            raise InputError(
                f"{folder.path} holds the search of another program: {program.name} has none of "
                "its modules. Choose another --output_path."
            )
        held = self.stored.metadata.get("objective", objectives.SIZE) if self.stored else objective
        if held != objective:
            raise InputError(
                f"{folder.path} holds a result for {held}. Choose another --output_path."
            )
        self._earlier_seconds = self.state.cpu_seconds - time.process_time()

    def follow(self, levers: Sequence[Lever], builder: Builder, plain_cost: int) -> None:
        self._levers, self._builder, self._plain_cost = levers, builder, plain_cost
        self.state.modules = list(builder.modules)

    def cpu_seconds(self) -> float:
        """Of this run and the earlier ones, with their workers."""
        return self._earlier_seconds + self._builder.cpu_seconds + time.process_time()

    def plot(self, lever: str, cost: float) -> None:
        saved, curve = 1 - cost / max(self._plain_cost, 1), self.state.curve
        point = Point(round(self.cpu_seconds(), 1), lever, round(saved, 5))
        if len(curve) > 1 and curve[-2].saved == curve[-1].saved == point.saved:
            curve.pop()  # A level stretch needs only its ends.
        curve.append(point)

    def save(self) -> None:
        self.state.levers |= {each.name: each.state() for each in self._levers}
        self.state.cpu_seconds = self.cpu_seconds()
        self._folder.save_state(self.state)

    def say(self, news: str) -> None:
        minutes = self.cpu_seconds() / 60
        progress.say(f"Iteration {self.state.iterations}, {minutes:.1f} CPU-minutes: {news}")
