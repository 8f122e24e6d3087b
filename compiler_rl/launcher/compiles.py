"""Compiles: whether a policy has a say in one, going by its level of optimisation."""

import os
import re
from collections.abc import Sequence

from compiler_rl.advisors.request import Flags
from compiler_rl.errors import InputError
from compiler_rl.launcher import notes
from compiler_rl.launcher.command import Command
from compiler_rl.launcher.plan import Plan, note_other_level
from compiler_rl.launcher.policies import Named
from compiler_rl.llvm import cc1, options
from compiler_rl.policy import withdrawn

_FAMILIES = {
    "x86_64": "x86_64h?|amd64",
    "i386": "i[3-6]86",
    "aarch64": "aarch64.*|arm64.*",
    "arm": "arm.*|thumb.*",
}


def add_to(plan: Plan, named: Sequence[Named], *, strict: bool) -> None:
    """Extends `plan` to the sources of its command."""
    command = plan.command
    level, target = command.level, command.target or os.uname().machine
    if command.has_hidden_flags:
        from compiler_rl.launcher import driver

        level, target = driver.level(command), driver.triple(command)
    waiting = [each for each in named if _leaves_alone(each, command)]
    for policy in named:
        fitting = _fitting_options(policy, command, target, strict=strict)
        if policy in waiting:
            _note_if_idle(policy, command)
            continue
        if level in policy.levels:
            plan.policies[policy.problem_name], plan.advises_compiles = policy, True
            flags = options.for_compile(fitting, command.arguments, lto=bool(command.lto))
            plan.option_flags = Flags([*plan.option_flags.compile, *flags])
            _warn_of_architecture(policy, target)
        elif strict and (tuned := _tuned_sources(policy, command)):
            raise InputError(
                f"{tuned[0]} is compiled with {level}, so the decisions of {policy.name} do not "
                "apply to it. Put -Oz or -Os last among its flags, or unset COMPILER_RL_STRICT."
            )
    if not plan.policies and not waiting:
        note_other_level(named, command.sources[0], level)


def _leaves_alone(policy: Named, command: Command) -> bool:
    if cc1.is_thinlto_back_end(command.arguments):
        return policy.skips_link and not policy.late
    return policy.waits_for_link and command.lto == "full"


def _note_if_idle(policy: Named, command: Command) -> None:
    if command.lto == "full" and policy.skips_link and not policy.late:
        notes.say_once(
            "full LTO",
            f"note: {policy.name} leaves full LTO as it is. To save bytes there, run "
            "`compiler-rl setup` and set COMPILER_RL_POLICY=pretrained-size.",
        )


def _fitting_options(
    policy: Named, command: Command, target: str, *, strict: bool
) -> list[options.Option]:
    if unfit := withdrawn.unfit(policy.options, command.arguments, target):
        cause = (
            f"the option {unfit[0].name} of {policy.name} is unsafe with -fcf-protection and on "
            f"Windows, and so for {command.sources[0]}. {policy.how_to_refresh}"
        )
        if strict:
            raise InputError(cause[0].upper() + cause[1:])
        notes.say_once(f"unfit {policy.digest}", f"note: {cause} Until then it is left out.")
    return [each for each in policy.options if each not in unfit]


def _tuned_sources(policy: Named, command: Command) -> list[str]:
    """Those of `command`, but for the ones that were not built for size when it was tuned."""
    others = policy.metadata.get("sources_for_speed")
    return [s for s in command.sources if others is not None and os.path.basename(s) not in others]


def _warn_of_architecture(policy: Named, triple: str) -> None:
    triples = policy.metadata.get("triples") or [policy.metadata.get("triple")]
    families = dict.fromkeys(_family(str(each).split("-")[0]) for each in triples if each)
    trained, target = " and ".join(families), triple.split("-")[0]
    if families and _family(target) not in families:
        can_measure = not re.match("wasm|.*-(apple|windows)", triple)
        notes.say_once(
            f"architecture {policy.digest} {target}",
            f"warning: the policy {policy.name} was trained for {trained}, and this build is for "
            f"{_family(target)}. It may make the code worse; measure it"
            f"{' with `compiler-rl evaluate`' if can_measure else ' against a plain build'}.",
        )


def _family(name: str) -> str:
    return next((key for key, names in _FAMILIES.items() if re.fullmatch(names, name)), name)
