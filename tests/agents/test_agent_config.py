import dataclasses

import gin
import numpy as np
import pytest

from compiler_rl import agents
from compiler_rl.agents.model import Blueprint, Model
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import LOC, LOGITS, SCALE, Action

import tensorflow as tf  # isort: skip  (After compiler_rl has chosen legacy Keras.)
from tf_agents.agents import BehavioralCloningAgent, DqnAgent, PPOAgent  # isort: skip
from tf_agents.specs import BoundedTensorSpec  # isort: skip
from tf_agents.trajectories import time_step  # isort: skip

CHOICE = BoundedTensorSpec((), tf.int64, 0, 1, "inlining_decision")
NUMBER = BoundedTensorSpec((), tf.float32, -1, 1, "priority")
FEATURES = {name: tf.TensorSpec((), tf.int64, name) for name in ("users", "cost")}


def as_input(spec):
    return tf.keras.layers.Lambda(lambda value: tf.cast(value, tf.float32)[..., None])


@pytest.mark.parametrize(
    ("name", "action_spec", "agent_class"),
    [
        ("BCAgentConfig", CHOICE, BehavioralCloningAgent),
        ("BCAgentConfig", NUMBER, BehavioralCloningAgent),
        ("DQNAgentConfig", CHOICE, DqnAgent),
        ("PPOAgentConfig", CHOICE, PPOAgent),
        ("PPOAgentConfig", NUMBER, PPOAgent),
    ],
)
def test_each_config_works_on_named_features_without_gin(name, action_spec, agent_class):
    config = getattr(agents, name)(
        time_step_spec=time_step.time_step_spec(FEATURES), action_spec=action_spec
    )
    agent = agents.create_agent(config, as_input)
    observation = {name: tf.constant([1, 2, 3], tf.int64) for name in FEATURES}
    assert isinstance(agent, agent_class)
    assert agent.policy.action(time_step.restart(observation, 3)).action.shape == (3,)
    with pytest.raises(AttributeError):
        config.action_spec = NUMBER


@pytest.mark.parametrize(
    ("action_spec", "expected"),
    [(CHOICE, {"logits": LOGITS}), (NUMBER, {"loc": LOC, "scale": SCALE})],
)
def test_ppo_takes_its_policy_info_out_of_a_parsed_sequence(action_spec, expected):
    config = agents.PPOAgentConfig(
        time_step_spec=time_step.time_step_spec(FEATURES), action_spec=action_spec
    )
    parsed = {name: name for name in ("users", *config.get_policy_info_parsing_dict())}
    assert config.process_parsed_sequence_and_get_policy_info(parsed) == {"dist_params": expected}
    assert parsed == {"users": "users"}


def test_gin_chooses_the_network_and_overrides_our_defaults(policy):
    gin.parse_config(
        """
        create_agent.policy_network = @ActorDistributionNetwork
        ActorDistributionNetwork.fc_layer_params = (5, 3)
        ActorDistributionNetwork.activation_fn = @tanh
        PPOAgent.importance_ratio_clipping = 0.05
        """
    )
    model = Model(Blueprint.of(policy), agents.PPOAgentConfig, seed=0)
    layers = [(len(layer.bias), layer.activation) for layer in model.policy().layers]
    assert layers == [(5, "tanh"), (3, "tanh"), (2, "linear")]
    assert model.agent._importance_ratio_clipping == 0.05


@pytest.mark.parametrize("action", [Action("choice", choices=2), Action("number")])
def test_weights_pass_from_one_agent_to_another(policy, default_episodes, action):
    blueprint = dataclasses.replace(Blueprint.of(policy), action=action)
    source = Model(blueprint, agents.BCAgentConfig, seed=1).policy()
    target = Model(blueprint, agents.PPOAgentConfig, seed=2)
    inputs = policy.normaliser(default_episodes[0].observations)
    assert not np.allclose(target.policy().outputs(inputs), source.outputs(inputs))
    target.start_from(source)
    assert np.allclose(target.policy().outputs(inputs), source.outputs(inputs))


def test_a_network_that_cannot_be_exported_is_refused(policy):
    gin.bind_parameter("ActorDistributionNetwork.activation_fn", tf.nn.selu)
    with pytest.raises(InputError, match=r"cannot express .* selu"):
        Model(Blueprint.of(policy), agents.PPOAgentConfig, seed=0)

    gin.bind_parameter("ActorDistributionNetwork.activation_fn", tf.nn.relu)
    gin.bind_parameter("ActorDistributionNetwork.preprocessing_layers", tf.keras.layers.Softmax())
    with pytest.raises(InputError, match="not a chain of dense layers"):
        Model(Blueprint.of(policy), agents.PPOAgentConfig, seed=0)


@pytest.mark.parametrize(
    ("creator", "layers"),
    [
        (lambda spec: tf.keras.layers.Rescaling(0.25, offset=1.0), 3),
        (lambda spec: tf.keras.layers.Dense(8, "tanh"), 4),
    ],
    ids=["rescaling", "dense"],
)
def test_preprocessing_becomes_a_part_of_the_portable_policy(policy, creator, layers):
    gin.bind_parameter("create_agent.preprocessing_layer_creator", creator)
    first, second = (Model(Blueprint.of(policy), agents.PPOAgentConfig, seed) for seed in (0, 1))
    inputs = np.random.default_rng(0).normal(size=(8, *policy.normaliser.shape)).astype("f")

    second.start_from(first.policy())

    step = time_step.restart(tf.constant(inputs), len(inputs))
    logits = second.agent.collect_policy.distribution(step).action.logits_parameter()
    assert len(first.policy().layers) == layers
    assert first.policy().outputs(inputs) == pytest.approx(logits.numpy(), abs=1e-4)


def test_preprocessing_that_no_dense_layer_can_do_is_refused(policy):
    bent = tf.keras.layers.Activation("tanh")
    gin.bind_parameter("create_agent.preprocessing_layer_creator", lambda spec: bent)
    with pytest.raises(InputError, match="cannot express"):
        Model(Blueprint.of(policy), agents.PPOAgentConfig, seed=0)
