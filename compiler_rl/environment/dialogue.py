"""Turning a compile, which calls its policy, into something that an agent calls.

The compile runs on a thread, through the same session as in training and in a build. The two sides
take turns, so only one of them runs at a time.
"""

import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple


class Question(NamedTuple):
    observation: bytes
    info: dict[str, Any]


class Outcome(NamedTuple):
    saved: float = 0.0  # Against the default.
    credit: tuple[float, ...] = ()  # For each step.
    failure: str | None = None


Ask = Callable[[Question], float]


class _Abandoned(BaseException):
    """Unwinds the compile's thread, which kills the compiler and removes its files."""


class Dialogue:
    def __init__(self, play: Callable[[Ask], Outcome]) -> None:
        """Starts `play`, which is given the function that asks the agent."""
        self._said = queue.SimpleQueue[Question | Outcome | BaseException]()
        self._answers = queue.SimpleQueue[float | None]()
        self._thread = threading.Thread(target=self._run, args=(play,), daemon=True)
        self._thread.start()

    def listen(self) -> Question | Outcome:
        """Waits for the next question or for the end. Raises what the compile raised."""
        said = self._said.get()
        if isinstance(said, BaseException):
            raise said
        return said

    def answer(self, value: float) -> None:
        self._answers.put(value)

    def close(self) -> None:
        """Ends the compile at its present or next question, and waits until it is gone."""
        self._answers.put(None)
        if self._thread is not threading.current_thread():  # The garbage collector runs on any.
            self._thread.join()

    def _run(self, play: Callable[[Ask], Outcome]) -> None:
        try:
            self._said.put(play(self._ask))
        except BaseException as error:
            self._said.put(error)

    def _ask(self, question: Question) -> float:
        self._said.put(question)
        answer = self._answers.get()
        if answer is None:
            raise _Abandoned
        return answer
