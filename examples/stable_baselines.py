"""Trains an inlining policy with Stable-Baselines3, and stores it for a build.

pip install stable-baselines3
python examples/stable_baselines.py corpus policy.npz
COMPILER_RL_POLICY=$PWD/policy.npz compiler-rl-cc clang++ -Oz -c main.cpp
"""

import argparse
from typing import Any

import gymnasium
from stable_baselines3 import PPO

import compiler_rl
from compiler_rl.environment.network import NetworkInputs


def dense(layer: Any, activation: str) -> tuple[Any, Any, str]:
    return layer.weight.detach().numpy().T, layer.bias.detach().numpy(), activation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("policy")
    parser.add_argument("--steps", type=int, default=50_000)
    arguments = parser.parse_args()

    env = NetworkInputs(gymnasium.make("compiler_rl:Inlining-v0", data_path=arguments.corpus))
    # Rewards are bytes, and they all come at the end of an episode, so nothing is discounted.
    scaled = gymnasium.wrappers.NormalizeReward(env, gamma=1.0)
    agent = PPO("MlpPolicy", scaled, gamma=1.0, gae_lambda=1.0, batch_size=512, seed=0)
    agent.learn(arguments.steps)

    first, _, second, _ = agent.policy.mlp_extractor.policy_net
    last = agent.policy.action_net
    layers = [dense(first, "tanh"), dense(second, "tanh"), dense(last, "linear")]
    env.save_policy(layers, arguments.policy)
    print(compiler_rl.evaluate(arguments.corpus, arguments.policy).describe())


if __name__ == "__main__":
    main()
