"""Deciding which policies a command gets, at which of its stages, and by which route."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence

from compiler_rl.advisors import route
from compiler_rl.errors import Error, InputError
from compiler_rl.launcher import compiles, notes, policies
from compiler_rl.launcher.command import WRAPPERS, Command
from compiler_rl.launcher.plan import Plan


def make(
    command: Command,
    given: Sequence[policies.Named],
    exclude: tuple[str, ...],
    *,
    strict: bool,
    skip_hot: bool,
) -> Plan:
    plan = Plan(command)
    every = [each for each in given if not each.is_plain]
    named = [each for each in every if _is_for(each, command)]
    for policy in named:
        if note := policy.withdrawal(strict=strict):
            notes.say_once(f"withdrawn {policy.digest}", note)
    inlining = next((each for each in named if each.problem_name == policies.INLINING), None)
    runs_plugin = route.can_load_plugin(command.arguments) and not command.skips_optimiser
    if inlining and not route.needs_channel(inlining.metadata) and runs_plugin:
        plan.plugin = route.plugin_for(command.clang_path)
    if command.sources and named:
        compiles.add_to(plan, named, strict=strict)
    contents = None
    if command.links and every:
        from compiler_rl.launcher import link, link_contents

        contents = link_contents.Contents(command)
        if named:
            with leaving_no_output(command):
                link.add_to(plan, named, contents, strict=strict)
    if inlining and policies.INLINING in plan.policies:
        output = command.outputs()[0] if command.links else None
        plan.inliner = inlining.inliner(exclude, strict=strict, skip_hot=skip_hot, output=output)
        if not (plan.inliner.fits_channel or plan.plugin):
            raise route.refusal(inlining.name, command.clang_path)
    if skip_hot and plan.advises_compiles and not command.has_profile:
        notes.say_once(
            "no profile",
            f"note: COMPILER_RL_SKIP_HOT is set, but {command.sources[0]} is compiled without "
            "-fprofile-use, so none of its functions counts as hot.",
        )
    if plan.policies:
        _check_wrappers(plan)
    if contents and contents.is_elf:
        from compiler_rl.launcher import link_guard, link_result

        with leaving_no_output(command):
            link_guard.check(contents, exclude)
            plan.inliner = plan.inliner and link_guard.protect(plan.inliner, contents)
            for result in (each for each in every if each.is_tuned):
                link_result.add_to(plan, result, contents, strict=strict)
        if contents.is_partial:
            plan.after_link = [contents.pass_on_marks]
        elif plan.inliner and plan.advises_link and not plan.plugin and contents.rules.rules:
            plan.after_link.append(functools.partial(link_guard.check_outlining, contents))
    return plan


@contextlib.contextmanager
def leaving_no_output(command: Command) -> Iterator[None]:
    """As a link that fails leaves none. Make would take it to be up to date."""
    try:
        yield
    except Error:
        for name in filter(os.path.isfile, command.outputs()):
            os.unlink(name)
        raise


def _is_for(policy: policies.Named, command: Command) -> bool:
    if command.links:
        return policy.is_for_output(command.outputs()[0])
    return any(map(policy.is_for_source, command.sources, command.outputs()))


def _check_wrappers(plan: Plan) -> None:
    if plan.needs_session and (remote := plan.command.all_wrappers - {"ccache"}):
        raise InputError(
            f"{min(remote)} compiles in another process, which cannot reach the policy over the "
            "channel. Leave it out of this build (ccache works), or use the plugin, which "
            "`compiler-rl setup` makes."
        )
    # On a hit ccache would not start us, and so never learn that the policy has changed.
    # A shim is a new file for each policy.
    parent = None if "COMPILER_RL_SHIM" in os.environ else next(notes.ancestors(), None)
    if parent and parent.name in WRAPPERS:
        raise InputError(
            f"{parent.name} started compiler-rl-cc, so it would return old objects after the "
            f"policy changes. Swap them: `compiler-rl-cc {parent.name} clang`."
        )
