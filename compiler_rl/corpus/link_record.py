"""OUTPUT.link: a link's command as shell text. The launcher writes it for `extract_corpus`."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.storage import files

_HEADING = "# compiler-rl link record, version "
_VERSION = 1


def write(output: str, command: Sequence[str]) -> None:
    if output.startswith("/dev/"):
        return
    path = Path(f"{output}.link")
    files.check_replaceable(path, "a recorded link", _is_record)
    line = f"cd {shlex.quote(os.getcwd())} && {shlex.join(command)}"
    files.write_text(path, f"{_HEADING}{_VERSION}\n{line}\n")


def without_heading(text: str, source: object) -> str:
    """Any other text is returned as it is."""
    if heading := re.match(rf"{_HEADING}(\d+)\n", text):
        files.check_version(int(heading[1]), _VERSION, source)
        return text[heading.end() :]
    return text


def _is_record(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADING)) == _HEADING.encode()
