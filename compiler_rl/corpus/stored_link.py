"""The link that a corpus holds.

link/link.json   {"format_version": 1, "arguments": [...], "lto": null, "inputs": [...], ...}
link/DIGEST      each input, under the SHA-256 of its content
"""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from compiler_rl.errors import InputError
from compiler_rl.llvm import lld
from compiler_rl.llvm.link import Input, Link
from compiler_rl.storage import files

_FOLDER = "link"
_FILE_NAME = "link.json"
_VERSION = 1
_DIGEST = re.compile(r"[0-9a-f]{64}")


def paths(corpus: Path, link: Link) -> dict[str, Path]:
    return {each.digest: corpus / _FOLDER / each.digest for each in link.inputs}


def write(corpus: Path, link: Link, sources: Mapping[str, Path]) -> None:
    """Stores `link`, whose inputs are at `sources`, in place of an earlier one."""
    stored = paths(corpus, link)
    for digest, path in stored.items():
        files.write_bytes(path, sources[digest].read_bytes(), durable=False)
    value = {
        "format_version": _VERSION,
        "lto": link.lto,
        "is_users": link.is_users,
        "arguments": link.arguments,
        "inputs": [{k: v for k, v in each._asdict().items() if v} for each in link.inputs],
    }
    files.write_json(corpus / _FOLDER / _FILE_NAME, value)
    for path in (corpus / _FOLDER).iterdir():
        if _DIGEST.fullmatch(path.name) and path.name not in stored:
            path.unlink()


def read(corpus: Path) -> Link:
    source = corpus / _FOLDER / _FILE_NAME
    value = files.read_json(source)
    try:
        files.check_version(value["format_version"], _VERSION, source)
        inputs = tuple(Input(**each) for each in value["inputs"])
        for each in inputs:
            path = PurePosixPath(each.path)
            if path.is_absolute() or ".." in path.parts or not _DIGEST.fullmatch(each.digest):
                raise ValueError(f"{each.path} is outside the corpus")
        if value["lto"] not in (None, "full", "thin"):
            raise ValueError(f"no such LTO as {value['lto']}")
        arguments = lld.without_side_effects(list(map(str, value["arguments"])))
        return Link(tuple(arguments), inputs, value["lto"], value["is_users"], files.digest(source))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged ({type(error).__name__}: {error}). Extract the corpus again."
        ) from None
