"""What the launcher has decided to do with one command."""

from collections.abc import Callable, Sequence

from compiler_rl.advisors.plugin import loading
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.advisors.request import Flags, Inliner
from compiler_rl.launcher import notes
from compiler_rl.launcher.command import Command
from compiler_rl.launcher.policies import Named


class Plan:
    def __init__(self, command: Command) -> None:
        self.command = command
        self.policies: dict[str, Named] = {}  # By problem: those that decide in some stage.
        self.inliner: Inliner | None = None
        self.plugin: Plugin | None = None
        self.advises_compiles = self.advises_link = False
        self.lto: str | None = None  # "full" or "thin", if that had to be found out.
        self.option_flags = Flags()
        self.after_link: list[Callable[[], None]] = []  # Called if the link succeeds.

    @property
    def needs_session(self) -> bool:
        """Whether this process has to stay and answer, as the plugin cannot do it all."""
        is_native = self.plugin and self.inliner and self.inliner.is_native
        return len(self.policies) > bool(is_native)

    def standing_flags(self) -> Flags:
        """What loads the plugin, if no session is needed."""
        return (
            loading.installed(self.plugin, self.inliner)
            if self.plugin and self.inliner
            else Flags()
        )

    def command_line(self, advice: Flags) -> list[str]:
        """The user's command, with the tuned options and with `advice` where a policy decides."""
        compile_flags = [*self.option_flags.compile, *advice.compile] * self.advises_compiles
        link_flags = [*self.option_flags.link, *(advice.link if self.advises_link else ())]
        return self.command.extended(compile_flags, link_flags)


def note_other_level(named: Sequence[Named], subject: str, level: str) -> None:
    levels = " and ".join(dict.fromkeys(each for policy in named for each in policy.levels))
    notes.say_once(
        f"level {[policy.name for policy in named]}",
        f"note: {subject} is compiled with {level}, and the policy is only for {levels}. "
        "Such compiles are left to clang.",
    )
