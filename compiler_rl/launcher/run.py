"""Deciding which policies a command gets, and turning what goes wrong into an exit status."""

import gc
import os
import shutil

from compiler_rl.errors import Error, InputError
from compiler_rl.launcher import link
from compiler_rl.launcher.command import Command


def with_policy(command: Command) -> None:
    """Runs `command` and exits, or returns if it is to be passed through."""
    gc.disable()  # This process is short, and imports are most of what it allocates.
    try:
        if command.links and _is_set("COMPILER_RL_RECORD_LINK"):
            link.record(command)
        setting = os.environ.get("COMPILER_RL_POLICY", "")
        if setting == "default" or not shutil.which(command.words[0]):
            return
        lto = link.find_lto(command) if command.links else None
        if command.sources or lto:
            _apply(setting, command, lto)
    except (Error, OSError) as error:
        from compiler_rl.launcher import notes

        notes.say(f"error: {error}")
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


def _apply(setting: str, command: Command, lto: link.Lto | None) -> None:
    # Imported here, so that an ordinary link does not wait for them.
    from compiler_rl.launcher import driver, notes, policies, session, signals
    from compiler_rl.llvm import cc1

    try:
        level = lto.level if lto else command.level
        if command.sources and _level_is_hidden(command):
            jobs = driver.optimising_jobs(command)
            level = cc1.optimisation_level(jobs[0]) if jobs else "-O0"
        named = policies.named(setting)
        chosen = [policy for policy in named if level in policy.levels]
        if not chosen:
            if named:
                subject = command.sources[0] if command.sources else "the code in this link"
                levels = " and ".join(dict.fromkeys(x for each in named for x in each.levels))
                notes.say_once(
                    f"level {setting}",
                    f"note: {subject} is compiled with {level}, and the policy is only for "
                    f"{levels}. Such compiles are left to clang.",
                )
            return
        settings = session.Settings(
            exclude=tuple(os.environ.get("COMPILER_RL_EXCLUDE", "").split()),
            strict=_is_set("COMPILER_RL_STRICT"),
        )
        status = session.Session(command, lto, chosen, settings).run()
    except driver.Refused:
        return
    except signals.Signalled as signalled:
        status = -signalled.number
    signals.leave(status)


def _level_is_hidden(command: Command) -> bool:
    configured = any(word.startswith("--config") for word in command.arguments)
    return configured or command.is_cl or "CCC_OVERRIDE_OPTIONS" in os.environ


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")
