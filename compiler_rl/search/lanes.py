"""Running several builds at once. An LTO link uses one core, and would leave the others idle."""

import collections
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from compiler_rl.errors import Error

T = TypeVar("T")


class BuildError(Error):
    """A compile or the link failed. Other decisions or options may well succeed."""


class Lanes:
    """Results are handled in the order of their start, so a search repeats whatever the timing."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._running = collections.deque[tuple[Future[Any], Callable[[Any], object]]]()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, build: Callable[[], T], then: Callable[[T | BuildError], object]) -> None:
        """`then` gets the result, on the thread that calls `finish_one`."""
        future = Future[T | BuildError]()

        def run() -> None:
            try:
                future.set_result(build())
            except BuildError as error:
                future.set_result(error)
            except BaseException as error:  # Raised again in the thread that asks for the result.
                future.set_exception(error)

        self._running.append((future, then))
        threading.Thread(target=run, daemon=True).start()

    def run(self, *builds: Callable[[], T]) -> list[T | BuildError]:
        """Runs `builds` side by side, and waits for them."""
        results = list[T | BuildError]()
        for build in builds:
            self.start(build, results.append)
        self.finish_all()
        return results

    def finish_one(self) -> None:
        future, then = self._running.popleft()
        then(future.result())

    def make_room(self) -> None:
        while len(self) >= self.count:
            self.finish_one()

    def finish_all(self) -> None:
        while self._running:
            self.finish_one()

    def abandon(self) -> None:
        self._running.clear()
