"""Which functions' sizes each inlining decision answers for.

Only a call site that the module's rollouts decided differently earns anything. It answers for

- its caller, and whatever the caller was inlined into: its *hosts*;
- its callee, if only some rollouts kept a copy, and then also for the hosts of the callee's other
  sites, since they can only be rid of that copy together.

Other sites move the same functions, and each of them adds noise, so a site's bytes are divided by
their number: an inverse-variance weight. This part of the reward needs nothing that the learner
knows, so in training it runs on the worker.
"""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_rl.advisors.hosts import Hosts
from compiler_rl.advisors.records import Decision
from compiler_rl.binary.size.linker import Cost
from compiler_rl.problems.inlining import census

_Site = tuple[str, str]  # (caller, callee)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Credit:
    """For one module's rollouts, as arrays over the functions and the contested sites."""

    sizes: np.ndarray  # [rollouts, functions], in bytes.
    mergeable: np.ndarray  # The columns of the functions that other modules may have too,
    keys: np.ndarray  # and what the census knows them by.
    # The functions that the sites answer for: the columns of all, and the site of each.
    columns: np.ndarray
    sites: np.ndarray
    weights: np.ndarray  # [sites]
    reached: np.ndarray  # [rollouts, sites]: whether the site came up.
    # For each rollout, the site of each decision, or -1 if it is not contested. None if the
    # compiler did not name them.
    steps: tuple[np.ndarray | None, ...]


def trace(
    program: str, decisions: Sequence[Sequence[Decision]], costs: Sequence[Mapping[str, Cost]]
) -> Credit:
    """`decisions` and `costs` have an entry per rollout."""
    names = dict.fromkeys(name for each in costs for name in each)
    column = {name: number for number, name in enumerate(names)}
    sizes = np.zeros((len(costs), len(column)))
    for row, each in enumerate(costs):
        sizes[row, [column[name] for name in each]] = [cost.size for cost in each.values()]
    mergeable = list({name: 0 for each in costs for name, cost in each.items() if cost.mergeable})
    named = [each if all(step.callee for step in each) else None for each in decisions]
    contested = _contested_sites(named)
    lasting = np.array([all(name in each for each in costs) for name in names], bool)
    hosts = Hosts(step[:2] for each in named for step in each or () if step.inlined)
    answered, weights = _responsibilities(list(contested), hosts, column, lasting)
    number = {site: index for index, site in enumerate(contested)}
    reached = np.zeros((len(costs), len(contested)), bool)
    for index, rows in enumerate(contested.values()):
        reached[rows, index] = True
    return Credit(
        sizes=sizes,
        mergeable=np.array([column[name] for name in mergeable], int),
        keys=census.keys(program, mergeable),
        columns=np.array([each for own in answered for each in own], int),
        sites=np.repeat(np.arange(len(answered)), list(map(len, answered))),
        weights=np.array(weights),
        reached=reached,
        steps=tuple(
            None if each is None else np.array([number.get(step[:2], -1) for step in each], int)
            for each in named
        ),
    )


def _responsibilities(
    sites: Sequence[_Site], hosts: Hosts, column: Mapping[str, int], lasting: np.ndarray
) -> tuple[list[list[int]], list[float]]:
    """For each site, the columns of the functions that it answers for, and its weight."""

    @functools.cache
    def emitted_hosts(caller: str) -> list[int]:
        return sorted(column[name] for name in hosts.of(caller) if name in column)

    stays = lasting.tolist()
    crowd = [0] * len(stays)  # How many contested sites each lasting function hosts.
    together = collections.defaultdict[str, set[int]](set)
    for caller, callee in sites:
        for each in emitted_hosts(caller):
            crowd[each] += stays[each]
        if callee in column and not stays[column[callee]]:
            together[callee] |= {column[callee], *emitted_hosts(caller)}
    answered, weights = [], []
    for caller, callee in sites:
        own = emitted_hosts(caller)
        answered.append(sorted(together.get(callee) or own))
        rivals = sum(crowd[each] for each in answered[-1]) / max(sum(stays[c] for c in own), 1)
        weights.append(1 / max(rivals, 1))
    return answered, weights


def _contested_sites(decisions: Sequence[Sequence[Decision] | None]) -> dict[_Site, list[int]]:
    """The sites that were not decided alike, each with the rollouts in which it came up."""
    answers: dict[_Site, dict[int, list[bool]]] = collections.defaultdict(dict)
    for row, steps in enumerate(decisions):
        for step in steps or ():
            answers[step[:2]].setdefault(row, []).append(step.answer)
    # Plain clang's decisions are not recorded, so any of them may have been different.
    unrecorded = [row for row, steps in enumerate(decisions) if steps is not None and not steps]
    return {
        site: [*by_row, *unrecorded]
        for site, by_row in answers.items()
        if unrecorded or len({sum(each) / len(each) for each in by_row.values()}) > 1
    }
