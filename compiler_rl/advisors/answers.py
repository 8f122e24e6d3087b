"""A policy's answers from Python, on whichever route the questions come."""

from typing import TYPE_CHECKING

from compiler_rl.advisors.channel.fifo import Query
from compiler_rl.advisors.request import Inliner
from compiler_rl.errors import InputError

if TYPE_CHECKING:
    from compiler_rl.policy.interface import Actor, Policy


class Answers:
    def __init__(self, inliner: Inliner, subject: str) -> None:
        self.actors: list[Actor] = []
        self._inliner, self._subject = inliner, subject
        self._policy: Policy | None = None
        self._stream = -1

    def load(self) -> "Policy":
        if self._policy is None:
            assert self._inliner.load
            self._policy = self._inliner.load()
        return self._policy

    def wish(
        self,
        query: Query,
        site: tuple[str, str] | None,
        scope: str = "",
        default: bool | None = None,
    ) -> bool:
        """What the policy wants at `query`, whose caller and callee are `site`, if known.

        `scope` is the stage and the source of its module. `default` is the heuristic's answer, if
        the route tells it.
        """
        inliner = self._inliner
        if query.stream != self._stream:
            self._stream = query.stream
            seed = None if inliner.seed is None else inliner.seed + len(self.actors)
            self.actors.append(self.load().actor(query.header, seed))
            if enter := getattr(self.actors[-1], "enter", None):
                enter(scope)
        actor = self.actors[-1]
        if visit := getattr(actor, "visit", None):
            visit(*site or ("", ""))
        if default is not None and (hear := getattr(actor, "hear_default", None)):
            hear(default)
        wish = bool(actor.act(query.observation))
        if inliner.strict and self.fallbacks():
            raise InputError(
                f"{self._subject} has changed since {inliner.name} was tuned, has other flags, "
                "or was not in its corpus. Run `compiler-rl tune` again, build only the target "
                "that was tuned, or unset COMPILER_RL_STRICT."
            )
        return wish

    def unlisted(self, query: Query) -> bool | None:
        """What a policy with a table would have wanted without it."""
        unlisted = getattr(self.actors[-1], "unlisted", None)
        return bool(unlisted(query.observation)) if unlisted else None

    def fallbacks(self) -> int:
        """How many decisions of the present module a tuned policy has left to its network."""
        return getattr(self.actors[-1], "fallbacks", 0) if self.actors else 0
