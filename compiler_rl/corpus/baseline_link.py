"""Giving a new corpus its link, with every module's default object in it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from compiler_rl.corpus import capture, partial_link, relink, stored_link
from compiler_rl.corpus.driver import Job
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError
from compiler_rl.llvm.link import Link
from compiler_rl.llvm.toolchain import Toolchain


class BaselineLink:
    """The user's link, or without `command` a stand-in that links all modules.

    It is made before the modules are, so that those which it does not read cost nothing.
    """

    def __init__(
        self, command: LinkCommand | None, jobs: Mapping[str, Job], clang: Toolchain, folder: Path
    ) -> None:
        """`jobs` are the compiles of the build by module, and `folder` is for scratch files."""
        self._command, self._jobs, self._clang = command, jobs, clang
        self._store = capture.Inputs(folder)
        self._objects = {name: job.output for name, job in jobs.items()}
        self._defaults: dict[str, str] = {}
        self.notes: list[str] = []
        self.verdict: relink.Verdict | None = None  # Once the user's link is stored.
        self._link = self._users_link(command) if command else capture.stand_in(list(jobs))

    @property
    def modules(self) -> list[str]:
        """Those that the link reads."""
        linked = {each.module for each in self._link.inputs}
        return [name for name in self._jobs if name in linked]

    def add_default(self, module: str, code: bytes) -> None:
        """The build's own object may be stale or made with a policy, so it is not the baseline."""
        self._defaults[module] = self._store.add(code)

    def store(self, corpus: Path) -> Link:
        """Writes the link to `corpus`. A module without a default stays as the build made it."""
        if self._command:
            inputs = (
                each if each.module in self._defaults else each._replace(module=None)
                for each in self._link.inputs
            )
            link = dataclasses.replace(self._link, inputs=tuple(inputs))
        else:
            link = capture.stand_in(list(self._defaults))
        link = link.with_objects(self._defaults)
        link = capture.with_lto(link, [self._jobs[name].arguments for name in self._defaults])
        if self._command:
            self.verdict = relink.verify(
                link, self._command, self._objects, self._clang, self._store
            )
        self.notes.append(
            self.verdict.message
            if self.verdict
            else "This build uses LTO, and without --link_command nothing says what its program "
            "uses. Sizes will be those of an LTO link that keeps every symbol."
        )
        stored_link.write(corpus, link, self._store.paths)
        return link

    def _users_link(self, command: LinkCommand) -> Link:
        link = capture.capture(command, self._objects, self._clang, self._store)
        built = {name: partial_link.Built(j.source, j.output) for name, j in self._jobs.items()}
        link, hidden = partial_link.resolve(link, built, self._clang, self._store)
        linked = {each.module for each in link.inputs if each.module}
        for container in dict.fromkeys(hidden.values()):
            names = [name for name, place in hidden.items() if place == container]
            self.notes.append(
                f"Left out {len(names)} modules, such as {names[0]}, whose functions reach the "
                f"link inside {container}. That is neither the object of a compile command nor a "
                "plain partial link (`ld -r`) of such, so it stays as the build made it. To "
                "optimise them, link their objects directly or from an archive."
            )
        if not linked:
            raise InputError(
                f"The link of {command.output} reads no object that the compile commands make. "
                "Give the commands of one and the same build, and run that build first. "
                + " ".join(self.notes)
            )
        if unused := [name for name in self._jobs if name not in linked and name not in hidden]:
            self.notes.append(
                f"Left out {len(unused)} modules whose objects the link does not read, such as "
                f"{unused[0]}."
            )
        return link
