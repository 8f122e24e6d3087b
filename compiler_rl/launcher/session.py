"""One run of clang with policies on its channel."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors.channel.fifo import INLINER, Channel
from compiler_rl.advisors.channel.guard import Guard
from compiler_rl.errors import Error, InputError
from compiler_rl.launcher import driver, link, notes, signals
from compiler_rl.launcher.advice import Advice, warn_of_architecture
from compiler_rl.launcher.command import WRAPPERS, Command
from compiler_rl.launcher.policies import Named
from compiler_rl.llvm import ir2vec
from compiler_rl.llvm.options import mllvm
from compiler_rl.storage import scratch

# Part of the digest. Raise it when the same policy and settings may give other decisions.
_BEHAVIOUR = 1
_OLDEST_LLVM = 19
_OWN_DESCRIPTORS = "/proc/self/fd"
_FOLDER_DESCRIPTOR = 100  # Above those that shells and make hand down.


class Settings(NamedTuple):
    exclude: tuple[str, ...] = ()
    strict: bool = False


class Session:
    def __init__(
        self, command: Command, lto: link.Lto | None, policies: Sequence[Named], settings: Settings
    ) -> None:
        self._command, self._lto, self._policies, self._settings = command, lto, policies, settings
        self._inlining = next((each for each in policies if each.advisor == INLINER), None)
        identity = (_BEHAVIOUR, sorted(each.digest for each in policies), tuple(settings))
        self._digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
        self._environment = dict(os.environ)  # Before BLAS's settings are added to it.
        resolved = os.path.realpath(shutil.which(command.compiler) or command.compiler)
        self._wrappers = WRAPPERS & {*command.wrappers, os.path.basename(resolved)}

    def run(self) -> int:
        """Returns clang's `Popen.returncode`."""
        self._check()
        with contextlib.ExitStack() as cleanup:
            signals.raise_on_fatal()
            root = cleanup.enter_context(scratch.directory())
            folder = root / self._digest
            folder.mkdir()
            alias = f"{_stable_name(root)}/{self._digest}"
            stdin = root / "stdin" if self._command.reads_stdin else None
            if stdin:  # Kept, in case the guard has to compile it again.
                stdin.write_bytes(sys.stdin.buffer.read())
            channel = cleanup.enter_context(Channel([p.advisor for p in self._policies], folder))
            guard = cleanup.enter_context(self._guard(folder, stdin))
            options = channel.options(alias)
            if self._inlining:
                options += guard.options(alias)
                if vocabulary := ir2vec.stored(self._inlining.metadata):
                    vocabulary.write(folder)
                    options += ir2vec.options(alias)
            flags = mllvm(*options) if self._command.sources else []
            if self._lto:
                flags += link.flags(self._command, self._lto, options, self._digest)
            cached_before, outputs_before = self._cached_modules(), self._outputs()
            channel.start(
                self._command.with_flags(flags),
                timeout=None,
                check=False,
                env=self._environment,
                stdin=cleanup.enter_context(stdin.open("rb")) if stdin else None,
                stdout=None,
                stderr=None,
                pass_fds=_inheritable_descriptors(),
            )
            try:
                with signals.forwarded_to(channel.process):
                    self._serve(channel, guard)
                if not channel.process.returncode:
                    self._check_consulted(channel, cached_before)
                elif not any(channel.streams(policy.advisor) for policy in self._policies):
                    self._explain_wrong_compiler()
            except Error:
                for name, _ in self._outputs() - outputs_before:
                    os.unlink(name)  # Or make would take it to be up to date.
                raise
            return channel.process.returncode

    def _guard(self, folder: Path, stdin: Path | None) -> Guard:
        is_full_lto = bool(self._lto and not self._lto.is_thin)
        return Guard(
            folder,
            lambda stream: driver.job(self._command, stream, stdin, is_full_lto),
            exclude=self._settings.exclude,
            demangler=lambda: driver.clang(self._command).tool("llvm-cxxfilt"),
        )

    def _serve(self, channel: Channel, guard: Guard) -> None:
        subject = ", ".join(self._command.sources or self._command.outputs())
        advice = Advice(self._policies, guard, subject, strict=self._settings.strict)
        if not self._wrappers:  # While clang parses. A hit in ccache would not wait for it.
            advice.load()
        for query in channel:
            query.answer(advice.reply(query))
        advice.report()

    def _check(self) -> None:
        if remote := self._wrappers - {"ccache"}:
            raise InputError(
                f"{min(remote)} compiles in another process, which cannot reach the policy. "
                "Leave it out of this build; ccache works."
            )
        # On a hit ccache would not start us, and so never learn that the policy has changed.
        if parent := WRAPPERS.intersection(each.name for each in notes.ancestors()[:1]):
            raise InputError(
                f"{min(parent)} started compiler-rl-cc, so it would return old objects after the "
                "policy changes. Swap them: `compiler-rl-cc ccache clang`."
            )
        for policy in self._policies:
            if policy is not self._inlining:
                triple = driver.triple(self._command)
                policy.problem().check_target(triple)
                warn_of_architecture(policy, triple)

    def _cached_modules(self) -> set[Path] | None:
        """The entries of the link's ThinLTO cache; None without one."""
        if not (self._lto and self._lto.is_thin):
            return None
        cache = link.cache_directory(self._command, self._digest)
        return set(cache[1].glob("llvmcache-*")) if cache else None

    def _check_consulted(self, channel: Channel, cached_before: set[Path] | None) -> None:
        """The inliner sends a header for every module, even one without a call."""
        streams = channel.streams(INLINER)
        if not self._inlining:
            return
        if self._command.sources and not streams and not self._wrappers:
            raise Error(
                f"{self._command.compiler} compiled without consulting the policy. Name clang "
                "itself, LLVM 19 or newer, and remove flags that turn its optimiser off."
            )
        if self._lto and self._lto.is_certain and streams <= len(self._command.sources):
            added = (self._cached_modules() or set()) - (cached_before or set())
            if cached_before and not added:
                return  # Every module came from this policy's cache.
            for entry in added:  # Or the next link would take them for the policy's work.
                entry.unlink(missing_ok=True)
            raise Error(
                "The link never consulted the policy, though it has bitcode for LTO. Remove flags "
                "that turn off or replace its inliner, such as --lto-O0, --lto-O1 or a low -O "
                "level, or link without compiler-rl-cc."
            )

    def _explain_wrong_compiler(self) -> None:
        """GCC, or an old clang, fails on flags that the user never wrote."""
        with contextlib.suppress(InputError):
            if driver.clang(self._command).major >= _OLDEST_LLVM:
                return
        notes.say(
            f"note: {self._command.compiler} is not clang {_OLDEST_LLVM} or newer, which a policy "
            "needs. Build with such a clang, or without compiler-rl-cc."
        )

    def _outputs(self) -> set[tuple[str, int]]:
        """Those that exist, each with the time of its last change."""
        present = (name for name in self._command.outputs() if os.path.isfile(name))
        return {(name, os.lstat(name).st_mtime_ns) for name in present}


def _stable_name(folder: Path) -> str:
    """A name for `folder` that is the same in every compile, where the system has one.

    Clang may record its command line in the object, and ccache hashes it.
    """
    opened = os.open(folder, os.O_RDONLY)
    name = f"{_OWN_DESCRIPTORS}/{fcntl.fcntl(opened, fcntl.F_DUPFD, _FOLDER_DESCRIPTOR)}"
    os.close(opened)
    return name if os.path.isdir(f"{name}/.") else str(folder)


def _inheritable_descriptors() -> list[int]:
    """Such as make's job server, a `<(...)` file, and the folder of `_stable_name`."""
    found = []
    listing = _OWN_DESCRIPTORS if os.path.isdir(_OWN_DESCRIPTORS) else "/dev/fd"
    for descriptor in map(int, os.listdir(listing)):
        with contextlib.suppress(OSError):  # The listing's own is closed by now.
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found
