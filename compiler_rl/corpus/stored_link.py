"""The link that a corpus holds.

link/link.json   {"format_version": 2, "arguments": [...], "lto": null, "inputs": [...], ...}
link/DIGEST      each input, under the SHA-256 of its content

The other keys of link.json are the fields of `Link` in llvm/link.py, and an input's are those of
`Input`. The arguments are lld's, without the output and the flags that write other files.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from compiler_rl.corpus.flags import is_words
from compiler_rl.errors import InputError
from compiler_rl.llvm import lld
from compiler_rl.llvm.link import Input, Link
from compiler_rl.storage import files

_FOLDER = "link"
_FILE_NAME = "link.json"
_VERSION = 2  # Version 1 has no "directory", and no input of it has "partial_link".
_DIGEST = re.compile(r"[0-9a-f]{64}")


def paths(corpus: Path, link: Link) -> dict[str, Path]:
    return {each.digest: corpus / _FOLDER / each.digest for each in link.inputs}


def own_files(corpus: Path) -> list[Path]:
    """The files of the link that `corpus` holds, even if that is damaged."""
    found = (corpus / _FOLDER).glob("*")
    return [path for path in found if path.name == _FILE_NAME or _DIGEST.fullmatch(path.name)]


def write(corpus: Path, link: Link, sources: Mapping[str, Path]) -> None:
    """Stores `link`, whose inputs are at `sources`."""
    for digest, path in paths(corpus, link).items():
        files.write_bytes(path, sources[digest].read_bytes(), durable=False)
    value = {
        "format_version": _VERSION,
        "lto": link.lto,
        "is_users": link.is_users,
        "directory": link.directory,
        "arguments": link.arguments,
        "inputs": [{k: v for k, v in each._asdict().items() if v} for each in link.inputs],
    }
    files.write_json(corpus / _FOLDER / _FILE_NAME, value)


def read(corpus: Path) -> Link:
    source = corpus / _FOLDER / _FILE_NAME
    value = files.read_json(source)
    try:
        files.check_version(value["format_version"], _VERSION, source)
        inputs = tuple(Input(**each) for each in value["inputs"])
        directory = value.get("directory", "")
        for path in (directory, *(each.path for each in inputs)):
            if not files.is_below(path):
                raise ValueError(f"{path} is outside the corpus")
        for each in inputs:
            if not _DIGEST.fullmatch(each.digest):
                raise ValueError(f"{each.digest} is not a digest")
            names = (each.member, each.module)
            if not isinstance(each.partial_link, int) or not is_words([n for n in names if n]):
                raise TypeError(f"a value of {each.path} has the wrong type")
        if value["lto"] not in (None, "full", "thin"):
            raise ValueError(f"no such LTO as {value['lto']}")
        arguments = lld.without_side_effects(list(map(str, value["arguments"])))
        origin = files.digest(source)
        return Link(tuple(arguments), inputs, value["lto"], value["is_users"], origin, directory)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged ({type(error).__name__}: {error}). Extract the corpus again."
        ) from None
