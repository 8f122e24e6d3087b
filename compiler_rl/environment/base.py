"""What all the environments share: drawing an episode, stepping through it, and ending it."""

import abc
import functools
import math
import operator
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from compiler_rl.environment.dialogue import Ask, Dialogue, Outcome, Question
from compiler_rl.environment.observations import Observation, Observations
from compiler_rl.environment.program import PathLike, Program, configured, open_programs
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm.wire import Header
from compiler_rl.problems.episode import ModuleResult
from compiler_rl.problems.problem import Problem, no_decisions


class Subject(NamedTuple):
    """What one episode compiles."""

    module: str
    function: str = ""  # Not for inlining.
    program: str = ""  # Only if there are several.


class Player(Protocol):
    """Runs the episodes of one problem. It must not refer to its environment, as a compile that
    waits for an answer would then keep an environment alive that nobody can close."""

    def note(self, default: ModuleResult) -> None:
        """Hears of each module of the corpus as the teacher compiled it, before any episode."""

    def play(self, subject: Subject, ask: Ask) -> Outcome: ...


class CompilerEnv(gymnasium.Env[Observation, Any], abc.ABC):
    """docs/environment.md describes the arguments, the observations, `info` and the rewards."""

    metadata = {"render_modes": []}  # noqa: RUF012
    kind: ClassVar[type[Problem]]

    def __init__(
        self,
        data_path: PathLike | Sequence[PathLike] | None = None,
        *,
        modules: Sequence[str] | None = None,
        clang_path: PathLike | None = None,
        timeout: float = 300.0,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        if data_path is None:
            raise InputError(
                "The environment needs a corpus. Make one with `compiler-rl extract_corpus`, and "
                "give its folder to gymnasium.make as data_path."
            )
        if render_mode is not None:
            # Stable-Baselines3 asks for a mode first, and tries again without on this error.
            raise TypeError("The environment draws nothing. Leave render_mode out.")
        problem = configured(self.kind, settings)
        programs = open_programs(problem, data_path, modules, clang_path, timeout)
        self.problem = problem
        # By the name that subjects have for them.
        self.programs = {each.corpus.name if len(programs) > 1 else "": each for each in programs}
        self._players: dict[str, Player] = {}
        subjects = []
        for name, program in self.programs.items():
            self._players[name] = self._new_player(program)
            for result in program.survey():
                self._players[name].note(result)
                for episode in result.rollouts[0].episodes:
                    subjects.append(Subject(result.name, episode.context, name))
                    self.header = Header(episode.specs)
        if not subjects:
            raise no_decisions(problem)
        self.subjects = tuple(subjects)

        self._action = problem.action
        self._observations = Observations(self.header, self._action.mask)
        self.observation_space = self._observations.space
        self._choices = self._action.choices
        if self._action.mask:  # What counts is the compiler's header.
            self._choices = next(
                s.size for s in self.header.features if s.name == self._action.mask
            )
        self.action_space = (
            spaces.Discrete(self._choices) if self._choices else spaces.Box(-1, 1, (1,), np.float32)
        )
        self._dialogue: Dialogue | None = None

    @abc.abstractmethod
    def _new_player(self, program: Program) -> Player: ...

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts a random episode. `options` can name its `program`, `module` and `function`."""
        super().reset(seed=seed)
        candidates = self._matching(options) if options else self.subjects
        self.close()
        subject = candidates[int(self.np_random.integers(len(candidates)))]
        self._names = {key: name for key, name in subject._asdict().items() if name}
        self._steps = 0
        self._dialogue = Dialogue(functools.partial(self._players[subject.program].play, subject))
        # It also runs if the environment is dropped, or Python exits, in the middle of an episode.
        self._end = weakref.finalize(self, self._dialogue.close)
        said = self._listen(self._dialogue)
        if isinstance(said, Outcome):
            self.close()
            cause = said.failure or "it asked for no decision. Make the environment again."
            raise Error(f"The compile of {subject.module} did not get to its first step: {cause}")
        return self._observe(said)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._dialogue:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        self._dialogue.answer(self._reply(action))
        self._steps += 1
        said = self._listen(self._dialogue)
        if isinstance(said, Question):
            observation, info = self._observe(said)
            return observation, 0.0, False, False, info
        self.close()
        # A list, as a vector environment cannot stack arrays of different lengths.
        info = {**self._names, "credit": list(said.credit) or [0.0] * self._steps}
        if said.failure:
            info["failure"] = said.failure
        failed = bool(said.failure)
        return self._observations.read(self._last), said.saved, not failed, failed, info

    def close(self) -> None:
        """Ends the episode that is under way. The environment can still be reset afterwards."""
        if self._dialogue:
            self._dialogue = None
            self._end()

    def _listen(self, dialogue: Dialogue) -> Question | Outcome:
        try:
            return dialogue.listen()
        except BaseException:  # After Ctrl-C, too, answers would be out of step with questions.
            self.close()
            raise

    def _observe(self, question: Question) -> tuple[Observation, dict[str, Any]]:
        self._last = question.observation
        return self._observations.read(self._last), {**self._names, **question.info}

    def _reply(self, action: Any) -> float:
        """`action` as the compiler takes it."""
        try:
            value = action.item() if isinstance(action, np.ndarray | np.generic) else action
            if not self._choices:
                unit = np.asarray(value, np.float32).item()
                if not math.isnan(unit):
                    return self._action.from_unit(np.asarray(min(max(unit, -1), 1))).item()
            elif 0 <= (choice := operator.index(value)) < self._choices:
                return choice
        except (TypeError, ValueError):
            pass
        wanted = (
            f"integer from 0 to {self._choices - 1}" if self._choices else "number from -1 to 1"
        )
        raise InputError(f"The action is {action!r}. Give step() one {wanted}.")

    def _matching(self, options: dict[str, Any]) -> Sequence[Subject]:
        if unknown := options.keys() - set(Subject._fields):
            raise InputError(
                f"reset() has no option {unknown.pop()!r}. Use program, module or function."
            )
        found = [
            subject
            for subject in self.subjects
            if all(getattr(subject, key) == name for key, name in options.items())
        ]
        if not found:
            raise InputError(
                f"No episode fits {options}. Choose from "
                f"env.unwrapped.subjects, which has those with decisions, like {self.subjects[0]}."
            )
        return found
