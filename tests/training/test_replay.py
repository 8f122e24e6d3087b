import numpy as np
import pytest

from compiler_rl.errors import InputError
from compiler_rl.training.learners.window import Window
from compiler_rl.training.replay.buffer import Replay, ReplayBuffer, Transitions
from compiler_rl.training.replay.steps import Steps

from tf_agents.trajectories import Trajectory  # isort: skip  (After our choice of legacy Keras.)


def episode(rewards, width=1):
    """Each observation is the step's reward."""
    rewards = np.float32(rewards)
    count = len(rewards)
    observation = np.repeat(rewards[:, None], width, axis=1)
    following = np.arange(count)[::-1]
    return Steps(observation, np.zeros(count, int), rewards, np.ones(count), following)


@pytest.mark.parametrize("n_step", [1, 2, 3, 100, None])
@pytest.mark.parametrize("discount", [0.0, 0.5, 1.0])
def test_returns_stop_at_n_steps_or_the_end_of_the_episode(n_step, discount):
    episodes = [[1, 2, 3, 4, 5, 6, 7], [8], [9, 10]]
    steps = Steps.join([episode(each) for each in episodes])
    later = Transitions(steps, Replay(discount=discount, n_step=n_step))[np.arange(10)][2]
    rests = [each[start:] for each in episodes for start in range(len(each))]
    for row, rest in enumerate(rests):
        summed = rest[:n_step]
        assert later.reward[row] == pytest.approx(np.polyval(summed[::-1], discount))
        if len(summed) < len(rest):
            assert later.discount[row] == discount**n_step
            assert later.observation[row] == rest[n_step]
        else:
            assert later.discount[row] == 0


def test_the_oldest_steps_leave_first():
    buffer = ReplayBuffer(Replay(capacity=4))
    buffer.add(episode([1, 2, 3]))
    buffer.add(episode([4, 5]))
    assert buffer.steps.reward.tolist() == [2, 3, 4, 5]
    assert buffer.steps.episode_numbers().tolist() == [0, 0, 1, 1]
    buffer.add(episode(range(10)))
    assert buffer.steps.reward.tolist() == [6, 7, 8, 9]


def test_wide_observations_are_bounded_in_bytes():
    buffer = ReplayBuffer(Replay(max_megabytes=1))
    buffer.add(episode(range(1000), width=1024))
    assert buffer.state()["observation"].nbytes == 1 << 20


def test_sampling_follows_rank_and_the_weights_undo_it():
    settings = Replay(priority_exponent=1.0, correction_exponent=1.0)
    earlier = ReplayBuffer(settings)
    earlier.add(episode([0, 1, 2, 3]))
    earlier.record_errors(np.arange(3), np.array([1e-3, -500, 2]))  # The last step is unseen.
    buffer = ReplayBuffer(settings)
    buffer.restore(earlier.state())
    index, weights = (each.ravel() for each in buffer.sample(100, 500, np.random.default_rng(0)))
    chances = 1 / np.array([4, 2, 3, 1])
    assert np.bincount(index) / len(index) == pytest.approx(chances / chances.sum(), abs=0.01)
    assert np.bincount(index, weights) / len(index) == pytest.approx([0.25] * 4, abs=0.01)


@pytest.mark.parametrize("setting", [{"capacity": 0}, {"n_step": 0}, {"discount": 1.5}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"Replay.{next(iter(setting))}"):
        Replay(**setting)


def test_a_window_holds_the_latest_steps_or_the_whole_latest_addition():
    window, added, earlier = Window(10), 0, []
    assert window.steps() is None
    for count in (3, 3, 3, 3, 9, 1, 25, 2, 10, 7, 7, 7, 7, 7, 7):
        numbers = np.arange(added, added := added + count)
        window.add(Trajectory(*[numbers] * 3, {"logits": -numbers[:, None]}, *[numbers] * 3))
        earlier.append((window.steps(), np.arange(added)[-max(count, 10) :]))
    for steps, expected in earlier:  # No addition has disturbed what was handed out before it.
        np.testing.assert_array_equal(steps.reward, expected)
        np.testing.assert_array_equal(steps.policy_info["logits"][:, 0], -expected)
