"""Deciding which policies a command gets, and turning what goes wrong into an exit status."""

import gc
import os
import shutil

from compiler_rl.errors import Error, InputError
from compiler_rl.launcher import link
from compiler_rl.launcher.command import Command, Refused


def with_policy(command: Command) -> None:
    """Runs `command` and exits, or returns if it is to be passed through."""
    gc.disable()  # This process is short, and imports are most of what it allocates.
    try:
        if command.links and _is_set("COMPILER_RL_RECORD_LINK"):
            from compiler_rl.corpus import link_record

            # Response files are expanded, as Ninja deletes them.
            link_record.write(command.outputs()[0], [command.compiler, *command.arguments])
        setting = os.environ.get("COMPILER_RL_POLICY", "")
        if setting == "default" or not shutil.which(command.words[0]):
            return
        lto = link.find_lto(command) if command.links else None
        if command.sources or lto:
            _apply(setting, command, lto)
    except Refused:
        return
    except (Error, OSError) as error:
        from compiler_rl.launcher import notes

        notes.say(f"error: {error}")
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


def _apply(setting: str, command: Command, lto: link.Lto | None) -> None:
    # Each step imports what it needs, so that a command that is left alone waits for little.
    from compiler_rl.launcher import notes, policies

    if _is_set("COMPILER_RL_STRICT") and not setting:
        raise InputError(
            "COMPILER_RL_STRICT is set, but COMPILER_RL_POLICY is not. Name the output of `tune`."
        )
    level = _level(command, lto)
    named = policies.named(setting)
    if chosen := [policy for policy in named if level in policy.levels]:
        from compiler_rl.launcher import session, signals

        settings = session.Settings(
            exclude=tuple(os.environ.get("COMPILER_RL_EXCLUDE", "").split()),
            strict=_is_set("COMPILER_RL_STRICT"),
        )
        try:
            status = session.Session(command, lto, chosen, settings).run()
        except signals.Signalled as signalled:
            status = -signalled.number
        signals.leave(status)
    if named:
        subject = command.sources[0] if command.sources else "the code in this link"
        levels = " and ".join(dict.fromkeys(each for policy in named for each in policy.levels))
        notes.say_once(
            f"level {setting}",
            f"note: {subject} is compiled with {level}, and the policy is only for {levels}. "
            "Such compiles are left to clang.",
        )


def _level(command: Command, lto: link.Lto | None) -> str:
    configured = any(word.startswith("--config") for word in command.arguments)
    if command.sources and (configured or command.is_cl or "CCC_OVERRIDE_OPTIONS" in os.environ):
        from compiler_rl.launcher import driver

        return driver.level(command)
    return lto.level if lto else command.level


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")
