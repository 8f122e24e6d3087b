"""Changing the flags of every module as a corpus is loaded."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.errors import InputError

_MODULE_PATH = "{context.module_full_path}"


@dataclasses.dataclass(frozen=True)
class CorpusFlags:
    """Edits of each stored command line, made in the order delete, replace, add.

    A flag is named without its value, which may follow it after `=` or as the next word.
    """

    add: Sequence[str] = ()
    delete: Sequence[str] = ()
    replace: Mapping[str, str] = dataclasses.field(default_factory=dict)  # New values, by flag.

    def __post_init__(self) -> None:
        for name in ("add", "delete"):
            if not is_words(getattr(self, name)):
                raise InputError(f"CorpusFlags.{name} must be a list of strings, like ['-g'].")
        if not isinstance(self.replace, dict) or not is_words(
            [*self.replace, *self.replace.values()]
        ):
            raise InputError(
                "CorpusFlags.replace must map flags to strings, like {'-target-cpu': 'znver3'}."
            )

    def apply(self, arguments: Sequence[str]) -> list[str]:
        if not self.delete and not self.replace:
            return [*arguments, *self.add]
        deleted = {flag.removesuffix("=") for flag in self.delete}
        values = {flag.removesuffix("="): value for flag, value in self.replace.items()}
        edited, seen = [], set()
        for lead, flag, operands in _options(arguments):
            name, joined, _ = flag.partition("=")
            seen.add(name)
            if name in deleted or flag in deleted:
                continue
            if name not in values:
                edited += [*lead, flag, *operands]
            elif joined or lead:
                edited += [*lead, f"{name}={values[name]}"]
            else:
                edited += [name, values[name]]
        for flag, value in self.replace.items():
            if flag.removesuffix("=") not in seen - deleted:
                edited += [flag + value] if flag.endswith("=") else [flag, value]
        return [*edited, *self.add]


def is_words(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)


def _options(arguments: Sequence[str]) -> list[tuple[list[str], str, list[str]]]:
    """Each flag with the `-mllvm` before it, if any, and the words that are its value."""
    options: list[tuple[list[str], str, list[str]]] = []
    words = iter(arguments)
    for word in words:
        if word == "-mllvm":
            options.append(([word], next(words, ""), []))
        elif word == "-target-feature":  # Its value may look like a flag: `-sse`.
            options.append(([], word, [next(words, "")]))
        elif word.startswith("-") or not options:
            options.append(([], word, []))
        else:
            options[-1][2].append(word)
    return options


def with_paths(word: str, module: Path) -> str:
    """`word` with MLGO's placeholders filled in. `module` is the path of its files, less suffix."""
    word = word.replace("{context.thinlto_full_path}", f"{module}.thinlto.bc")
    _, _, suffix = word.partition(_MODULE_PATH)
    # A suffix takes the place of .bc, unless there is a file with both.
    is_replaced = suffix.startswith(".") and not os.path.exists(f"{module}.bc{suffix}")
    return word.replace(_MODULE_PATH, f"{module}" if is_replaced else f"{module}.bc")
