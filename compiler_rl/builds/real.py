"""Building the targets from the user's own sources and commands, outside the user's build tree."""

import dataclasses
import functools
import hashlib
import os
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl.builds import corpora
from compiler_rl.builds.invocation import Invocation, without_files
from compiler_rl.builds.target import Target
from compiler_rl.corpus import module_files
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, link, lld, process, response, script_memory
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

_LAUNCHER = (sys.executable, "-P", "-c", "from compiler_rl.launcher.main import main; main()")


class RealBuild:
    """Each compile is the build's own command, and each link reads the build's own files."""

    def __init__(
        self,
        targets: Sequence[Target],
        programs: Sequence[Corpus],
        toolchain: Toolchain,
        workers: int,
        folder: Path,
    ) -> None:
        """`programs` are the corpora of `targets`. Every build reuses the names in `folder`."""
        self._targets, self._programs = targets, programs
        self._toolchain, self._workers, self._folder = toolchain, workers, folder
        # So that __DATE__ and __TIME__ are the same in every build.
        epoch = os.environ.get("SOURCE_DATE_EPOCH", int(time.time()))
        self._environment = (f"SOURCE_DATE_EPOCH={epoch}", "COMPILER_RL_RECORD_LINK=")

    def images(self, policy: str | Path | None, *settings: str) -> list[bytes]:
        """Plain without a `policy`. `settings` are the launcher's, as NAME=VALUE.

        Raises `ToolError` if a compile or link fails.
        """
        prefix = ["env", *self._environment, *settings]
        if policy:
            prefix += [f"COMPILER_RL_POLICY={policy}", *_LAUNCHER]
        compiles = {}
        for target, program in zip(self._targets, self._programs, strict=True):
            origin = corpora.origin(program)
            makers = {output: each for each in target.compile_steps for output in each.outputs}
            for name, made in origin.objects.items():
                compiles[made] = makers[Path(made)], origin.sources[name]
        with ThreadPoolExecutor(self._workers) as pool:
            list(pool.map(lambda made: self._compile(*compiles[made], made, prefix), compiles))
            link_each = functools.partial(self._link, prefix=prefix)
            return list(pool.map(link_each, self._targets, self._programs))

    def _place(self, path: str | Path) -> Path:
        """The launcher tells targets apart by the ends of their paths, so those are kept."""
        place = self._folder / Path(path).relative_to("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def _compile(self, step: Invocation, source: str, made: str, prefix: Sequence[str]) -> None:
        named = {os.path.normpath(step.directory / each): each for each in step.parsed.sources}
        others = set(named.values()) - {named[source]}
        flags = [word for word in without_files(step) if word not in others]
        with response.shortened([*flags, "-o", str(self._place(made))]) as arguments:
            command = [*prefix, step.words[0], *arguments]
            process.run(command, cwd=step.directory, timeout=module_files.TIMEOUT_SECONDS)

    def _link(self, target: Target, program: Corpus, prefix: Sequence[str]) -> bytes:
        module, paths = program.load(LINK)
        assert module.link
        digests = {}
        for name, made in corpora.origin(program).objects.items():
            digests[name] = hashlib.sha256(self._place(made).read_bytes()).hexdigest()
            paths[digests[name]] = self._place(made)
        stored = module.link.with_objects(digests)
        if corpora.origin(program).overflows:
            own = (word for word in stored.arguments if word not in script_memory.WITH_ROOM)
            strict = (*script_memory.WITHOUT_ROOM, *own)
            try:
                return self._run(
                    dataclasses.replace(stored, arguments=strict), target, paths, prefix
                )
            except ToolError as error:
                if not lld.only_overflows(error.stderr):
                    raise
        return self._run(stored, target, paths, prefix)

    def _run(
        self, stored: link.Link, target: Target, paths: Mapping[str, Path], prefix: Sequence[str]
    ) -> bytes:
        output = self._place(target.image)
        with scratch.directory() as folder:
            command = stored.stage(self._toolchain, paths, folder / "link")
            if not (lld.is_lld(target.link.linker) or stored.lto):
                command = [target.link.linker, *cc1.without(stored.arguments, {"--chroot"})]
            command = [*prefix, *command, "-o", str(output)]
            process.run(command, cwd=folder / "link", timeout=link.TIMEOUT_SECONDS)
        return output.read_bytes()
