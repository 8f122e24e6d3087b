"""Applying the policies to a command, and turning what goes wrong into an exit status."""

import os
import shutil

from compiler_rl.errors import Error, InputError
from compiler_rl.launcher import notes
from compiler_rl.launcher.command import Command, Refused


def with_policy(command: Command) -> list[str]:
    """Runs `command` and exits, or returns the words to run in place of this process."""
    try:
        if command.links and _is_set("COMPILER_RL_RECORD_LINK"):
            from compiler_rl.corpus import link_record

            # Response files are expanded, as Ninja deletes them.
            link_record.write(command.outputs()[0], [command.compiler, *command.arguments])
        setting = os.environ.get("COMPILER_RL_POLICY", "")
        if setting == "default" or not shutil.which(command.words[0]):
            return command.words
        return _apply(setting, command)
    except Refused:
        from compiler_rl.launcher import driver

        driver.explain_wrong_compiler(command)
        return command.words
    except (Error, OSError) as error:
        notes.say(f"error: {error}")
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


def print_shims(arguments: list[str]) -> None:
    from compiler_rl.launcher import shims

    try:
        print(shims.make(arguments))
    except (Error, OSError) as error:
        notes.say(f"error: {error}")
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


def _apply(setting: str, command: Command) -> list[str]:
    # Each step imports what it needs, as all of it is added to every compile of a build.
    from compiler_rl.launcher import planning, policies

    strict = _is_set("COMPILER_RL_STRICT")
    if strict and not setting:
        raise InputError(
            "COMPILER_RL_STRICT is set, but COMPILER_RL_POLICY is not. Name the output of `tune`."
        )
    exclude = tuple(os.environ.get("COMPILER_RL_EXCLUDE", "").split())
    skip_hot = _is_set("COMPILER_RL_SKIP_HOT")
    named = policies.named(setting)
    if result := next((each for each in named if each.metadata.get("from_gcc")), None):
        from compiler_rl.launcher.gcc import dispatch

        if dispatch.applies_to(command):
            command = dispatch.translated(command, result)
        if dispatch.applies_to(command):
            return command.words
    chosen = planning.make(command, named, exclude, strict=strict, skip_hot=skip_hot)
    if chosen.advises_compiles and command.database:
        from compiler_rl.launcher import driver

        driver.describe(command, command.database)
    if not (chosen.needs_session or chosen.after_link):
        return chosen.command_line(chosen.standing_flags())
    from compiler_rl.launcher import serve, signals

    try:
        status = serve.run(chosen)
        for step in () if status else chosen.after_link:
            with planning.leaving_no_output(command):
                step()
    except signals.Signalled as signalled:
        status = -signalled.number
    return signals.leave(status)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")
