"""Decisions that a learner keeps: as flat steps, in a bounded buffer, or as demonstrations."""

from compiler_rl.training.replay.buffer import Replay, ReplayBuffer, Transitions

__all__ = ["Replay", "ReplayBuffer", "Transitions"]
