"""IR2Vec vocabularies, with which LLVM 22 adds `callee_embedding` and `caller_embedding`.

Embeddings mean nothing under another vocabulary. So it travels by value: in the problem's settings
to the workers, and in a trained policy's metadata to wherever that policy is used.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain, install_hint
from compiler_rl.storage import files

FILE_NAME = "ir2vec_vocabulary.json"
_METADATA_KEY = "ir2vec_vocabulary"
_SECTIONS = ("Opcodes", "Types", "Arguments")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    text: str  # JSON, without spaces and with sorted keys.

    def __repr__(self) -> str:
        """Short, yet enough for a cache key."""
        return f"Vocabulary({hashlib.sha256(self.text.encode()).hexdigest()})"

    def as_metadata(self) -> dict[str, str]:
        return {_METADATA_KEY: self.text}

    def write(self, folder: Path) -> None:
        files.write_bytes(folder / FILE_NAME, self.text.encode(), durable=False)


def options(folder: str | Path) -> list[str]:
    """LLVM's options for the vocabulary that was written to `folder`."""
    # In clang the first only turns embeddings on, and the second names the file that is read.
    path = f"{folder}/{FILE_NAME}"
    return [f"-ml-inliner-ir2vec-vocab-file={path}", f"-ir2vec-vocab-path={path}"]


def check(toolchain: Toolchain) -> None:
    """Raises `InputError` if this clang does not know the options."""
    flags = [word for option in options(".") for word in ("-mllvm", option)]
    try:
        process.run([str(toolchain.clang), *flags, "-E", "-xc", os.devnull], timeout=60)
    except ToolError:
        raise InputError(
            f"{toolchain.clang} cannot give IR2Vec embeddings to the inliner. Use LLVM 22 or "
            f"newer (on Debian or Ubuntu, {install_hint()}), or leave out the vocabulary."
        ) from None


def stored(metadata: Mapping[str, Any]) -> Vocabulary | None:
    """The vocabulary that a policy was trained with, if any."""
    text = metadata.get(_METADATA_KEY)
    return Vocabulary(str(text)) if text else None


def choose(named: Vocabulary | None, metadata: Mapping[str, Any]) -> Vocabulary | None:
    """The vocabulary for a compile, given the one in the settings and the policy's metadata."""
    own = stored(metadata)
    if own and named and own != named:
        raise InputError(
            "The policy was trained with another IR2Vec vocabulary than Inlining.ir2vec_vocabulary "
            "names. Leave that setting out: the policy holds its own."
        )
    return own or named


def read(path: Path) -> Vocabulary:
    value = files.read_json(path)
    try:
        sections = {
            name: {key: list(map(float, vector)) for key, vector in value[name].items()}
            for name in _SECTIONS
        }
        text = json.dumps(sections, sort_keys=True, separators=(",", ":"), allow_nan=False)
        lengths = {len(vector) for each in sections.values() for vector in each.values()}
        valid = all(sections.values()) and len(lengths) == 1 and lengths != {0}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(
            f"{path} is not an IR2Vec vocabulary. It must be a JSON object whose sections "
            f"{', '.join(_SECTIONS)} each map names to lists of numbers, all of one length, like "
            "the files in LLVM's llvm/lib/Analysis/models."
        )
    return Vocabulary(text)
