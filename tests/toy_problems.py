"""Small problems whose best policy is known, played through the same actors as a compile."""

import dataclasses

import numpy as np

from compiler_rl import configuration
from compiler_rl.agents.model import Blueprint
from compiler_rl.collect.task import derive_seed
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header, TensorSpec
from compiler_rl.policy.interface import Action
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.problems.episode import Episode
from compiler_rl.training.settings import Settings

# The toys give little data and need no protection for a warm start.
BRISK = (
    "Updates.actor_delay = 10",
    "Updates.actor_rate = 3e-3",
    "Updates.critic_rate = 3e-3",
    "OffPolicy.replay_ratio = 8",
    "VPGAgentConfig.learning_rate = 0.01",
    "OnPolicy.batch_size = 256",
    "Adversarial.steps = 10",
    "DeterministicActorNetwork.fc_layer_params = (32, 32)",
    "SquashedActorNetwork.fc_layer_params = (32, 32)",
)


def spec(name, size=1):
    return TensorSpec(name, "float", (size,))


class Toy:
    """A module is `length` random observations; a step's reward is against the other rollouts."""

    action: Action
    specs = (spec("x"), spec("y"))
    length = 32
    modules = 2  # Per iteration.

    def observe(self, random, count):
        records = np.zeros(count, tensors.record_type(self.specs))
        for each in self.specs:
            records[each.name] = random.uniform(-1, 1, records[each.name].shape)
        return records

    def best(self, observations):
        raise NotImplementedError

    def costs(self, observations, actions):
        """Of each step; 0 for the best action."""
        return (actions != self.best(observations)).astype(float)

    def regret(self, policy):
        observations = self.observe(np.random.default_rng(99), 1000)
        return self.costs(observations, policy.decide(observations)).mean()

    def blueprint(self):
        named = {each.name: each for each in self.specs}
        mask = named.pop("mask", None)
        sample = self.observe(np.random.default_rng(98), 1000)
        normaliser = Normaliser.fit(Layout(tuple(named.values()), mask), sample)
        return Blueprint("toy", self.action, normaliser)

    def demonstrations(self):
        observations = self.observe(np.random.default_rng(97), 1000)
        return [self._episode(observations, self.best(observations))]

    def play(self, plays, seed):
        observations = self.observe(np.random.default_rng(seed), self.length)
        header = Header(self.specs, spec(self.action.name))
        episodes = []
        for play in plays:
            actor = play.policy.actor(header, play.seed)
            actions = [actor.act(each.tobytes()) for each in observations]
            episode = self._episode(observations, actions, actor.policy_info())
            episodes.append(dataclasses.replace(episode, tag=play.tag))
        return self.reward(episodes)

    def reward(self, episodes):
        costs = np.array([self.costs(each.observations, each.actions) for each in episodes])
        savings = (costs.mean(axis=0) - costs).astype(np.float32)
        return [dataclasses.replace(e, rewards=s) for e, s in zip(episodes, savings, strict=True)]

    def _episode(self, observations, actions, info=None):
        return Episode(
            specs=self.specs,
            observations=observations,
            actions=np.array(actions, self.action.dtype),
            policy_info=info or {},
            rewards=np.zeros(len(actions), np.float32),
        )


class Threshold(Toy):
    """Say yes where x is above y."""

    action = Action("choice", choices=2)

    def best(self, observations):
        return (observations["x"] > observations["y"]).ravel().astype(int)


class Costed(Threshold):
    """An episode has a cost, for the learners that read nothing else."""

    length = 16
    modules = 4

    def play(self, plays, seed):
        plays = [play for play in plays if play.policy]  # It has no heuristic.
        return [
            dataclasses.replace(
                episode,
                cost=self.costs(episode.observations, episode.actions).sum(),
                module=str(seed),
            )
            for episode in super().play(plays, seed)
        ]


class Columns(Toy):
    """Choose the allowed column with the least x."""

    action = Action("column", choices=5, mask="mask")
    specs = (spec("x", 5), spec("mask", 5))

    def observe(self, random, count):
        records = super().observe(random, count)
        records["mask"] = random.permuted(np.tile([1, 1, 1, 0, 0], (count, 1)), axis=1)
        return records

    def best(self, observations):
        return np.where(observations["mask"], observations["x"], np.inf).argmin(axis=1)

    def costs(self, observations, actions):
        rows, x = np.arange(len(actions)), observations["x"]
        assert observations["mask"][rows, actions].all()
        return x[rows, actions] - x[rows, self.best(observations)]


class Line(Toy):
    """Answer 0.6 x."""

    action = Action("number")

    def best(self, observations):
        return 0.6 * observations["x"].ravel()

    def costs(self, observations, actions):
        return np.abs(actions - self.best(observations))


class Needle(Line):
    """Answer 0.6 with the sign of x. Only a near hit is rewarded, and noise alone finds none."""

    length = 1
    modules = 32
    goal = 0.95

    def best(self, observations):
        return 0.6 * np.sign(observations["x"].ravel())

    def reward(self, episodes):
        costs = [0.8 + self.costs(each.observations, each.actions).item() for each in episodes]
        return [
            dataclasses.replace(each, cost=cost, rewards=np.float32([cost <= self.goal]))
            for each, cost in zip(episodes, costs, strict=True)
        ]


class Unrewarded:
    """Mixed into a toy, this leaves only its demonstrations to learn from."""

    def reward(self, episodes):
        return episodes


class Postponed:
    """Mixed into a toy, this pays for an action a step later, when the observation shows its cost.

    With one-step returns, only a critic that bootstraps can credit the action.
    """

    specs = (*Toy.specs, spec("debt"))

    def play(self, plays, seed):
        header = Header(self.specs, spec(self.action.name))
        episodes = []
        for play in plays:
            actor = play.policy.actor(header, play.seed)
            for first in self._starts(np.random.default_rng(seed), self.length // 2):
                pair = np.array([first, first])
                action = actor.act(first.tobytes())
                pair["debt"][1] = debt = self.costs(pair[:1], np.array([action])).item()
                episode = self._episode(pair, [action, actor.act(pair[1].tobytes())])
                episodes.append(dataclasses.replace(episode, rewards=np.float32([0, -debt])))
        return episodes

    def regret(self, policy):
        observations = self._starts(np.random.default_rng(99), 1000)
        return self.costs(observations, policy.decide(observations)).mean()

    def _starts(self, random, count):
        observations = self.observe(random, count)
        observations["debt"] = -1
        return observations


def learner(toy, gin_file, *bindings, seed=0):
    configuration.load([gin_file], bindings)
    return Settings.from_gin().learner(toy.blueprint(), seed, toy.demonstrations)


def train(learner, toy, iterations, first=0):
    """Returns the statistics of the last update."""
    for number in range(first, first + iterations):
        seeds = [derive_seed(number, module) for module in range(toy.modules)]
        episodes = [each for seed in seeds for each in toy.play(learner.plays(seed), seed)]
        statistics = learner.update(episodes)
    return statistics
