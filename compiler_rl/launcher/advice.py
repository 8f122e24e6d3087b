"""The policies' replies to one run of clang."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from compiler_rl.advisors.channel.fifo import INLINER, Query
from compiler_rl.advisors.channel.guard import Guard
from compiler_rl.errors import InputError
from compiler_rl.launcher import notes
from compiler_rl.launcher.policies import Named

if TYPE_CHECKING:
    from compiler_rl.policy.interface import Actor, Policy

_FAMILIES = {
    "x86_64": "x86_64h?|amd64",
    "i386": "i[3-6]86",
    "aarch64": "aarch64.*|arm64.*",
    "arm": "arm.*|thumb.*",
}


class Advice:
    def __init__(self, named: Sequence[Named], guard: Guard, subject: str, *, strict: bool) -> None:
        self._named = {each.advisor.name: each for each in named}
        self._guard, self._subject, self._strict = guard, subject, strict
        self._policies: dict[str, Policy] = {}
        self._current: dict[str, tuple[int, Callable[[Query], float]]] = {}
        self._inliners: list[Actor] = []

    def load(self) -> None:
        self._policies = self._policies or {key: each.load() for key, each in self._named.items()}

    def reply(self, query: Query) -> float:
        stream, answer = self._current.get(query.advisor.name, (None, None))
        if answer is None or stream != query.stream:
            answer = self._answerer(query)
            self._current[query.advisor.name] = query.stream, answer
        return answer(query)

    def report(self) -> None:
        if fallbacks := sum(map(_fallbacks, self._inliners)):
            notes.say(
                f"note: {self._subject} has changed since the policy was tuned, or was not in its "
                f"corpus, so the network made {fallbacks} of the decisions."
            )

    def _answerer(self, query: Query) -> Callable[[Query], float]:
        self.load()
        named, policy = self._named[query.advisor.name], self._policies[query.advisor.name]
        if query.advisor != INLINER:
            return named.problem().answerer(policy, query.header)
        actor = policy.actor(query.header)
        self._inliners.append(actor)
        self._guard.enter_module(query.stream)
        warn_of_architecture(named, self._guard.triple)

        def answer(query: Query) -> float:
            self._guard.site(query)
            wish = actor.act(query.observation)
            if self._strict and _fallbacks(actor):
                raise InputError(
                    f"{self._subject} has changed since {named.name} was tuned, has other flags, "
                    "or was not in its corpus. Run `compiler-rl tune` again, build only the target "
                    "that was tuned, or unset COMPILER_RL_STRICT."
                )
            return self._guard.permit(wish)

        return answer


def warn_of_architecture(named: Named, triple: str) -> None:
    trained, target = _family(str(named.metadata.get("triple") or "")), _family(triple)
    if trained and target and trained != target:
        notes.say_once(
            f"architecture {named.digest} {target}",
            f"warning: the policy {named.name} was trained for {trained}, and this build is for "
            f"{target}. It may make the code worse; measure it with `compiler-rl evaluate`.",
        )


def _fallbacks(actor: "Actor") -> int:
    """How many decisions a tuned policy has left to its network."""
    return getattr(actor, "fallbacks", 0)


def _family(triple: str) -> str:
    name = triple.partition("-")[0]
    return next((key for key, names in _FAMILIES.items() if re.fullmatch(names, name)), name)
