"""The commands of a Ninja build, whichever generator wrote it."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.builds import build_tool, invocation
from compiler_rl.builds.choice import Candidate
from compiler_rl.builds.invocation import Invocation
from compiler_rl.errors import InputError


class Ninja:
    def __init__(self, folder: Path, program: str) -> None:
        self._folder, self._program = folder, program
        # Any build starts so. The targets are known only afterwards.
        build_tool.ask([program, "build.ninja"], folder)

    def rules(self) -> dict[Path, str]:
        """The name of the rule that makes each file."""
        rows = (line.rpartition(": ") for line in self._tool("targets", "all").splitlines())
        return {invocation.normal(self._folder / name): rule for name, _, rule in rows}

    def objects(self) -> list[Path]:
        return [each for each in self.rules() if each.suffix in (".o", ".obj")]

    def build(self, chosen: Sequence[Candidate]) -> InputError | None:
        return build_tool.build(
            [self._program, "-k0", "--", *map(self._goal, chosen)], self._folder
        )

    def invocations(self, candidate: Candidate) -> list[Invocation]:
        lines = self._tool("commands", self._goal(candidate)).splitlines()
        expanded = (self._with_response_files.get(line, line) for line in lines)
        return [each for line in expanded for each in invocation.of_line(line, self._folder)]

    @functools.cached_property
    def _with_response_files(self) -> dict[str, str]:
        """Ninja deletes response files, and only its database can show what they held."""
        short, long = (
            json.loads(self._tool("compdb", *flag), strict=False) for flag in ([], ["-x"])
        )
        if not short:
            raise InputError(f"{self._program} lists no commands. Install Ninja 1.10 or newer.")
        return {a["command"]: b["command"] for a, b in zip(short, long, strict=True)}

    def _goal(self, candidate: Candidate) -> str:
        inside = candidate.image.is_relative_to(self._folder)
        return os.path.relpath(candidate.image, self._folder) if inside else str(candidate.image)

    def _tool(self, *words: str) -> str:
        return build_tool.ask([self._program, "-t", *words], self._folder)
