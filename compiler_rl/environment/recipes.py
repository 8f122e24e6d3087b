"""The recipes environment. An episode is one function, with a question for each step."""

import numpy as np

from compiler_rl.advisors.plugin import steps as step_table
from compiler_rl.collect import reproducer
from compiler_rl.environment.base import CompilerEnv, Subject
from compiler_rl.environment.dialogue import Ask, Outcome, Question
from compiler_rl.environment.program import Program
from compiler_rl.errors import ToolError
from compiler_rl.problems.episode import ModuleResult
from compiler_rl.problems.recipes import Recipes, backend, problem, reward


class RecipesEnv(CompilerEnv):
    kind = Recipes

    def _new_player(self, program: Program) -> "_Player":
        return _Player(program)


class _Player:
    def __init__(self, program: Program) -> None:
        self._program = program

    def note(self, default: ModuleResult) -> None:
        """A function's size does not depend on other modules."""

    def play(self, subject: Subject, ask: Ask) -> Outcome:
        module, paths = self._program.corpus.load(subject.module)
        steps, timeout = step_table.among(step_table.STEPS), self._program.collector.timeout
        with self._program.executor.workspace(paths) as workspace:
            try:
                survey = backend.survey(module, workspace, timeout)
                answers = [
                    ask(Question(row.tobytes(), {"default": problem.usual_steps(row)}))
                    for row in survey.questions(subject.function, steps)
                ]
                taken = [name for name, answer in zip(steps, answers, strict=True) if answer]
                settings = problem.settings_for(survey, {subject.function: taken})
                code = backend.build(module, settings, workspace, timeout)
            except ToolError as error:
                return Outcome(failure=reproducer.describe(error, module, workspace))
        # No other function has a recipe, so all that the outliner does differently is due to this.
        saved = sum(survey.plain.sizes.values()) - sum(code.sizes.values())
        return Outcome(saved, tuple(reward.credit(saved, np.array(answers) != 0).tolist()))
