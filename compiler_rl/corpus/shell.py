"""Splitting shell text into commands and words as a shell would, without running any of it."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
    (?P<skipped> [ \t]+ | \\\n | \#[^\n]* )
    | (?P<redirection> (?:\d*|&) (?:>>|>&|<&|>\||>|<) )
    | (?P<operator> && | \|\| | [;|&()\n] )
    | (?P<word> (?: '[^']*' | "(?:[^"\\]|\\.)*+" | \\. | \$\([^()]*\) | `[^`]*`
                    | [^ \t\n;|&()<>'"\\`] )++ )
    """,
    re.VERBOSE | re.DOTALL,
)
_PART = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)|([^'"\\]+|.)""", re.DOTALL)
_ESCAPED_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
# Build logs show the run path $ORIGIN without quotes, and it is not meant for the shell.
_SUBSTITUTION = re.compile(r"`|\$(?!\{?ORIGIN\b)[\w({@*]")


class Word(NamedTuple):
    text: str  # Without its quotes.
    pattern: str | None = None  # For `glob`, if the word has a wildcard outside quotes.
    needs_shell: bool = False  # It has a variable or a command substitution.

    def expanded(self, directory: Path) -> list[str]:
        """The files that it matches in `directory`, or else the word itself."""
        matches = glob.glob(self.pattern, root_dir=directory) if self.pattern else []
        return sorted(matches) or [self.text]


class Command(NamedTuple):
    words: list[Word]  # Without redirections. May be empty.
    operator: str  # What ends it, such as `&&`, `;`, a parenthesis or a newline.


def commands(text: str) -> list[Command]:
    """The simple commands of `text`. Raises `ValueError` for a quote that is not closed."""
    found, words = [], list[Word]()
    text, position, is_redirected = text + "\n", 0, False
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token:
            raise ValueError(f"the quote {text[position]} is not closed")
        position = token.end()
        if token["operator"]:
            found.append(Command(words, token[0]))
            words = []
        elif token["word"] and not is_redirected:
            words.append(_word(token[0]))
        if not token["skipped"]:
            is_redirected = bool(token["redirection"])
    return [*found, Command(words, "\n")] if words else found


def _word(source: str) -> Word:
    text = pattern = ""
    needs_shell = has_wildcard = False
    for part in _PART.finditer(source):
        single, double, escaped, bare = part.groups()
        if bare is not None:
            if part.start() == 0 and bare.startswith("~/"):
                bare = os.path.expanduser("~") + bare[1:]
            needs_shell |= bool(_SUBSTITUTION.search(bare))
            has_wildcard |= bool(re.search(r"[*?[]", bare))
            text, pattern = text + bare, pattern + bare
            continue
        if double is not None:
            needs_shell |= bool(_SUBSTITUTION.search(_ESCAPED_IN_QUOTES.sub(" ", double)))
            literal = _ESCAPED_IN_QUOTES.sub(r"\1", double)
        else:
            literal = escaped.strip("\n") if single is None else single
        text, pattern = text + literal, pattern + glob.escape(literal)
    return Word(text, pattern if has_wildcard else None, needs_shell)
