"""What a session is asked to do: the run to advise, and who answers its inliner."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from compiler_rl.advisors.channel.twin import Job
    from compiler_rl.llvm.toolchain import Toolchain
    from compiler_rl.policy.interface import Policy

# The keys in a network's metadata for the fields of `Inliner` that have these names.
WAITS_FOR_LINK, SKIPS_LINK = "waits_for_link", "skips_link"


class Flags(NamedTuple):
    """What is added to a run. Each stage that the run has takes its own part."""

    compile: Sequence[str] = ()
    link: Sequence[str] = ()  # As lld takes them.


class Work(Protocol):
    """A run of clang or lld: a command of the user's build, or a module of a corpus."""

    @property
    def subject(self) -> str:
        """What messages call it."""

    @property
    def lto(self) -> str | None:
        """Either "full" or "thin" if it links with LTO."""

    @property
    def identity(self) -> tuple[object, ...] | None:
        """Equal for runs that compile alike. None if that cannot be told."""

    def command(self, flags: Flags) -> list[str]: ...

    def toolchain(self) -> "Toolchain": ...

    def job(self, stream: int) -> "Job":
        """The compile or link behind a stream, in a form that the channel can run again."""

    def full_lto_flags(self) -> Sequence[str]:
        """What makes a full-LTO link consult the channel."""


class Inliner(NamedTuple):
    """Who answers the inliner, and under which rules."""

    # Gives the policy, and is only called if Python has to answer. None stands for the heuristic.
    load: Callable[[], "Policy"] | None
    # The same policy for the plugin, if that can run it by itself: its file and further settings.
    policy_file: bytes | None = None
    settings: Callable[[], Mapping[str, object]] | None = None
    identity: str = ""  # Stands for those settings, which can take a while to read.
    metadata: Mapping[str, object] = {}
    name: str = "the policy"
    seed: int | None = None  # Without a seed, the policy is greedy.
    exclude: tuple[str, ...] = ()
    placed: tuple[str, ...] = ()  # What a linker script places: excluded, and never outlined from.
    mark: str | None = None  # If set, each compile's object carries a mark with this text.
    skip_hot: bool = False  # Whether calls in a profile's hot functions are left to the heuristic.
    waits_for_link: bool = False  # Whether compiles for full LTO are left to the heuristic.
    skips_link: bool = False  # Whether LTO links are.
    features: str = "llvm"  # One of `plugin.features.SETS`: what the policy reads, or is recorded.
    strict: bool = False  # Whether it is an error if tuned decisions do not fit.
    record: bool = False  # Whether the decisions are wanted, with their features and names.
    needs_names: bool = False  # Whether its actors get `visit(caller, callee)` before each `act`.
    needs_plugin: bool = False  # For its recipes, or to fall back on the heuristic.
    explain: bool = False  # Whether records say what the answer would be without a table.
    # The plugin's settings for what it does once inlining is over, whoever has answered.
    late: Callable[[], Mapping[str, object]] | None = None

    @property
    def fits_channel(self) -> bool:
        return self.features == "llvm" and not (self.needs_plugin or self.late)

    @property
    def is_native(self) -> bool:
        """Whether the plugin can run it by itself."""
        return bool(self.policy_file or self.settings or (self.late and not self.load))
