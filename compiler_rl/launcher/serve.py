"""Running a command, alone or in an advisor session, and behaving meanwhile as clang would."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.advisors.channel.fifo import INLINER, Advisor
from compiler_rl.advisors.channel.twin import Job
from compiler_rl.advisors.request import Flags
from compiler_rl.advisors.session import Allocator, Session
from compiler_rl.errors import Error
from compiler_rl.launcher import driver, link, notes, policies, signals
from compiler_rl.launcher.command import Command, parse
from compiler_rl.launcher.plan import Plan
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

# Part of the digest. Raise it when the same policy and settings may give other decisions.
_BEHAVIOUR = 3
_OWN_DESCRIPTORS = "/proc/self/fd"
_FOLDER_DESCRIPTOR = 100  # Above those that shells and make hand down.
_RECACHE = ("CCACHE_RECACHE", "SCCACHE_RECACHE")


def run(plan: Plan) -> int:
    """Returns clang's `Popen.returncode`."""
    signals.raise_on_fatal()
    if plan.needs_session:
        return _run_in_session(plan)
    words = plan.command_line(plan.standing_flags())
    with (
        process.child(words, pass_fds=_inheritable_descriptors()) as child,
        signals.forwarded_to(child),
    ):
        return child.wait()


def _run_in_session(plan: Plan) -> int:
    command, environment = plan.command, dict(os.environ)  # Before BLAS's settings are added.
    allocators = _allocators(plan)
    with contextlib.ExitStack() as cleanup:
        root = cleanup.enter_context(scratch.directory())
        stdin = root / "stdin" if command.reads_stdin else None
        if stdin:  # Kept, in case the guard has to compile it again.
            stdin.write_bytes(sys.stdin.buffer.read())
        work = _CommandWork(plan, stdin)
        folder, alias = root / work.digest, f"{_stable_name(root)}/{work.digest}"
        folder.mkdir()
        session = Session(
            work, folder, plan.inliner, plan.plugin, allocators=allocators, alias=alias
        )
        cleanup.enter_context(session)
        cached_before, outputs_before = work.cached_modules(), _outputs(plan)
        session.start(
            timeout=None,
            check=False,
            env=environment,
            stdin=cleanup.enter_context(stdin.open("rb")) if stdin else None,
            stdout=None,
            stderr=None,
            pass_fds=_inheritable_descriptors(),
        )
        try:
            with signals.forwarded_to(session.process):
                if not command.all_wrappers:  # A hit in ccache would not wait for it.
                    session.load_policy()
                session.finish()
            if not session.process.returncode:
                _report(plan, work, session, cached_before)
                if not _mark(command, session):
                    os.environ.update(dict.fromkeys(_RECACHE, "1"))
                    return run(plan)
            elif not any(map(session.modules_asked, [INLINER, *allocators])):
                driver.explain_wrong_compiler(command)
        except Error:
            for name, _ in _outputs(plan) - outputs_before:
                os.unlink(name)  # Or make would take it to be up to date.
            raise
        return session.process.returncode


class _CommandWork:
    """The user's command as the `Work` of a session."""

    identity = None  # It would have to cover every header.

    def __init__(self, plan: Plan, stdin: Path | None) -> None:
        self._plan, self._command, self._stdin = plan, plan.command, stdin
        self.subject = ", ".join(plan.command.sources or plan.command.outputs())
        self.lto = plan.lto
        inliner = plan.inliner
        rules = inliner and (inliner.exclude, inliner.placed, inliner.strict, inliner.skip_hot)
        digests = sorted(each.digest for each in plan.policies.values())
        identity = (_BEHAVIOUR, digests, rules, plan.plugin and plan.plugin.identity)
        self.digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]

    def command(self, flags: Flags) -> list[str]:
        words = list(flags.link)
        if self.lto:
            arguments = driver.link_command(self._command)
            if set(self._plan.policies) != {policies.INLINING}:  # One allocator must ask at a time.
                words += ["--lto-partitions=1"] * any("lto-partitions" in w for w in arguments)
            if cache := link.cache_directory(self._command, self.digest):
                flag, folder = cache
                words += [f"{flag}={folder}"] if flag.startswith("--") else [flag, str(folder)]
        own = flags.compile and [*flags.compile, *_remark_filters(self._command)]
        return self._plan.command_line(Flags(own, words))

    def toolchain(self) -> Toolchain:
        return driver.clang(self._command)

    def job(self, stream: int) -> Job:
        # A second run must have the tuned options too.
        plan = self._plan
        skipped = 0 if plan.advises_compiles else len(driver.optimising_jobs(self._with_options))
        return driver.job(self._with_options, stream + skipped, self._stdin, self.lto == "full")

    def full_lto_flags(self) -> Sequence[str]:
        return driver.full_lto_flags(self._with_options)

    def cached_modules(self) -> set[Path] | None:
        """The entries of the link's ThinLTO cache; None without one."""
        cache = link.cache_directory(self._command, self.digest) if self.lto == "thin" else None
        return set(cache[1].glob("llvmcache-*")) if cache else None

    @functools.cached_property
    def _with_options(self) -> Command:
        return parse(self._plan.command_line(Flags()))


def _mark(command: Command, session: Session) -> bool:
    """False if a compiler cache has to compile again, as its object's decisions are not known."""
    if command.links:
        return True
    names = map(os.path.basename, command.sources)
    sources = dict(zip(map(Path, command.outputs()), names, strict=False))
    may_be_cached = bool(command.all_wrappers) and _RECACHE[0] not in os.environ
    return session.mark(sources, may_be_cached=may_be_cached)


def _remark_filters(command: Command) -> list[str]:
    """The user's, narrowed so that `inline` does not match the advisor's own pass, `inline-ml`."""
    return [
        narrowed
        for word in command.arguments
        if word.startswith(("-Rpass", "-foptimization-record-passes="))
        and (narrowed := re.sub(r"(?<=[=|(])inline(?=$|[|)])", "inline$", word)) != word
    ]


def _allocators(plan: Plan) -> dict[Advisor, Allocator]:
    allocators: dict[Advisor, Allocator] = {}
    for name, named in plan.policies.items():
        if name != policies.INLINING:
            problem = named.problem()
            problem.check_target(driver.triple(plan.command))
            allocators[problem.advisor] = functools.partial(problem.answerer, named.load())
    return allocators


def _report(
    plan: Plan, work: _CommandWork, session: Session, cached_before: set[Path] | None
) -> None:
    """Raises `Error` if the inlining policy was passed over. The plugin says that by itself."""
    if fallbacks := sum(getattr(actor, "fallbacks", 0) for actor in session.actors):
        notes.say(
            f"note: {work.subject} has changed since the policy was tuned, or was not in its "
            f"corpus, so the network made {fallbacks} of the decisions."
        )
    for actor in session.actors:
        if cause := getattr(actor, "shortfall", lambda: None)():
            if plan.inliner and plan.inliner.strict:
                raise Error(f"{work.subject} {cause}. Tune again, or unset COMPILER_RL_STRICT.")
            notes.say(f"note: {work.subject} {cause}.")
    if not plan.inliner or session.uses_plugin:
        return
    # The inliner sends a header for every module, even one without a call.
    command, streams = plan.command, session.modules_asked(INLINER)
    compiles = len(command.sources) * plan.advises_compiles
    if compiles and not streams and not command.all_wrappers:
        raise Error(
            f"{command.compiler} compiled without consulting the policy. Name clang "
            "itself, LLVM 19 or newer, and remove flags that turn its optimiser off."
        )
    if plan.lto and streams <= compiles:
        added = (work.cached_modules() or set()) - (cached_before or set())
        if cached_before and not added:
            return  # Every module came from this policy's cache.
        for entry in added:  # Or the next link would take them for the policy's work.
            entry.unlink(missing_ok=True)
        raise Error(
            "The link never consulted the policy, though it has bitcode for LTO. Remove flags "
            "that turn off or replace its inliner, such as --lto-O0, --lto-O1 or a low -O "
            "level, or link without compiler-rl-cc."
        )


def _outputs(plan: Plan) -> set[tuple[str, int]]:
    """Those that exist, each with the time of its last change."""
    present = (name for name in plan.command.outputs() if os.path.isfile(name))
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
