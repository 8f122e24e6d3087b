"""The recipes problem. docs/recipes.md describes it."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from compiler_rl.advisors import inliners
from compiler_rl.advisors.plugin import steps as step_table
from compiler_rl.advisors.plugin.steps import OLDEST_FOR_RECIPES, STEPS
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, options
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.llvm.wire import Header
from compiler_rl.policy import regret
from compiler_rl.policy.interface import LOGITS, Action, Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play, Rollout, Workspace, around_greedy
from compiler_rl.problems.inlining import compilation, rollout
from compiler_rl.problems.problem import Problem, Score
from compiler_rl.problems.recipes import backend
from compiler_rl.problems.recipes.reward import RecipeReward
from compiler_rl.problems.regalloc import score
from compiler_rl.problems.regalloc.cost import Costs
from compiler_rl.problems.rule import Rule
from compiler_rl.problems.runner import Runner

# The steps that match the whole-build options which nearly always win: anywhere, and by target.
_USUAL = ("no_licm", "no_strength_reduction", "merge_short_tails", "split_for_size")
_USUAL_FOR = {"x86": ("local_cse", "no_speed_fixups"), "riscv": ("no_scheduler",)}
_LEAST_SHARE = 0.3  # Of the mean chance to be tried, for a step that promises nothing.


def usual_steps(observation: np.void) -> float:
    own = (name for target in _USUAL_FOR if observation[target] for name in _USUAL_FOR[target])
    return int(any(observation[f"step_{name}"] for name in (*_USUAL, *own)))


@dataclasses.dataclass(frozen=True)
class Recipes(Problem):
    name = step_table.PROBLEM
    action = Action("take_step", choices=2)
    optimisation_levels = cc1.SIZE_LEVELS
    teacher = Rule(name, usual_steps)

    def rules(self) -> dict[str, Policy]:
        return {"usual-steps": self.teacher}

    def check(self, toolchain: Toolchain, corpora: Sequence[Corpus]) -> None:
        if toolchain.major < OLDEST_FOR_RECIPES:
            raise InputError(
                f"Recipes need LLVM {OLDEST_FOR_RECIPES} or newer, and {toolchain.clang} is "
                f"{toolchain.version}. Build with a newer clang, and extract the corpus again."
            )

    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        played = _played(module, play, workspace, timeout, self.teacher)
        return rollout.with_scores(played, play.policy) if play.is_base else played

    def explore(self, plays: Sequence[Play]) -> Sequence[Play]:
        return around_greedy(plays)

    def variations(
        self,
        first: Rollout,
        module: Module,
        plays: Sequence[Play],
        workspace: Workspace,
        timeout: float,
    ) -> Iterator[Rollout]:
        return (_played(module, each, workspace, timeout, self.teacher, first) for each in plays)

    def reward(self, corpora: Sequence[Corpus], collector: Runner) -> RecipeReward:
        return RecipeReward()

    def evaluate(self, corpus: Corpus, policy: Policy | None, collector: Runner) -> Score:
        return score.measure_size(corpus, policy, collector)


def _played(
    module: Module,
    play: Play,
    workspace: Workspace,
    timeout: float,
    teacher: Policy,
    first: Rollout | None = None,
) -> Rollout[Costs]:
    """With a `first` rollout, each function departs from that in one answer at the most."""
    module = dataclasses.replace(module, sources=())  # Their bitcode is the same in any play.
    if play.for_moves:
        module = compilation.with_options(module, [options.NO_OUTLINER])
    survey = backend.survey(module, workspace, timeout)
    code, episodes = survey.plain, list[Episode]()
    if type(play.policy) is PortablePolicy and not play.record and play.seed is None:
        code = backend.build(module, inliners.chooser(play.policy), workspace, timeout)
    elif survey.groups and (play.policy or play.record):
        chance = np.random.default_rng(play.seed)
        if first and play.for_moves:
            episodes = [_with_one_flip(each, chance) for each in first.episodes]
        else:
            episodes = _answered(survey, play.policy or teacher, play.seed)
        if first and not play.for_moves:
            episodes = [_thinned(*e, chance) for e in zip(episodes, first.episodes, strict=True)]
        answers = {each.context: _taken(each) for each in episodes}
        code = backend.build(module, settings_for(survey, answers), workspace, timeout)
    return Rollout(
        episodes=tuple(episodes) if play.record else (),
        measurement=Costs(survey.sizes(code), survey.sizes(survey.plain)),
        cost=sum(code.sizes.values()),
        object=code.object if play.keep_object else None,
        is_variation=first is not None,
    )


def _with_one_flip(greedy: Episode, chance: np.random.Generator) -> Episode:
    """The step is drawn by the square root of what the policy expects to lose by its answer."""
    weights = np.sqrt(regret.expected(greedy.policy_info[LOGITS].max(axis=1).astype(float)))
    weights += _LEAST_SHARE * weights.mean()
    is_drawn = np.arange(len(greedy)) == chance.choice(len(greedy), p=weights / weights.sum())
    return dataclasses.replace(greedy, actions=greedy.actions ^ is_drawn, is_measured=True)


def _thinned(sampled: Episode, greedy: Episode, chance: np.random.Generator) -> Episode:
    actions = greedy.actions.copy()
    for step in chance.permutation(np.flatnonzero(sampled.actions != actions))[:1]:
        actions[step] = sampled.actions[step]
    return dataclasses.replace(sampled, actions=actions)


def settings_for(survey: backend.Survey, taken: Mapping[str, Iterable[str]]) -> dict[str, object]:
    """For the plugin. `taken` has the names of each group's steps."""
    recipes = {group: [step for name in taken[group] for step in STEPS[name]] for group in taken}
    members = ((name, own) for group, own in recipes.items() for name in survey.groups[group][0])
    return {"recipes": {name: own for name, own in members if own}}


def _answered(survey: backend.Survey, policy: Policy, seed: int | None) -> list[Episode]:
    steps = step_table.among(STEPS)
    if isinstance(policy, PortablePolicy):
        steps = step_table.among({spec.name for spec in policy.normaliser.layout.specs})
    specs = survey.specs(steps)
    actor = policy.actor(Header(specs), seed)
    asked = {group: survey.questions(group, steps) for group in survey.groups}
    actions = [[actor.act(row.tobytes()) for row in rows] for rows in asked.values()]
    info = {key: np.split(each, len(asked)) for key, each in actor.policy_info().items()}
    return [
        Episode(
            specs=specs,
            observations=rows,
            actions=np.array(actions[number], np.int64),
            policy_info={key: each[number] for key, each in info.items()},
            rewards=np.zeros(len(rows), np.float32),
            context=group,
        )
        for number, (group, rows) in enumerate(asked.items())
    ]


def _taken(episode: Episode) -> list[str]:
    names = (spec.name for spec in episode.specs[-len(episode) :])
    return [name for name, action in zip(names, episode.actions, strict=True) if action]
