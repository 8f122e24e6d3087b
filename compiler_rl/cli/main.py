"""Choosing the subcommand, parsing its flags and turning errors into exit statuses.

A subcommand is a module with `define_flags(values)` and `run(values)`; its docstring is its help.
One that sets `POSITIONAL = True` is called as `run(values, arguments)`, with the words that are not
flags and then, untouched, all that follow `--`.
"""

import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from compiler_rl.errors import FULL_DISK_ADVICE, Error, InputError, is_disk_full
from compiler_rl.storage import cache, scratch

COMMANDS = {
    "shrink": "make the image of an unmodified build smaller",
    "check": "build today's source with a result, and check the image",
    "demo": "run the whole pipeline on real open-source code",
    "doctor": "say what this toolchain can do and how to get what is missing",
    "setup": "compile the LLVM plugin that runs policies inside clang",
    "extract_corpus": "make a corpus from an unmodified build",
    "collect_traces": "record decisions as a TFRecord of SequenceExamples",
    "train_bc": "clone the behaviour in traces",
    "train_locally": "train a policy with reinforcement learning",
    "train_distributed": "the same, on Dask",
    "tune": "search the options, inlining and allocation of one corpus",
    "flags": "print the flags that apply a policy without the launcher",
    "evaluate": "compare a policy with the default heuristic",
    "diff": "compare two ELF images by symbol, and check a size budget",
    "export_policy": "write a policy as SavedModel, TFLite and portable file",
    "convert_logs": "turn a development-mode clang's training logs into traces",
    "report": "write a run or a tuned result as one HTML page",
    "explain": "rank a policy's features, or say what was inlined into a function",
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, _interrupt)
    sys.exit(run(sys.argv[1:] if arguments is None else arguments))


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    try:
        _dispatch(arguments)
    except Error as error:
        print(f"compiler-rl: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        advice = f". {FULL_DISK_ADVICE}" if is_disk_full(error) else ""
        print(f"compiler-rl: {place}{error.strerror or error}{advice}", file=sys.stderr)
        mistakes = (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
        return 2 if isinstance(error, mistakes) else 1
    except KeyboardInterrupt as interrupt:
        print("compiler-rl: interrupted", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    return 0


def _dispatch(arguments: Sequence[str]) -> None:
    listing = "\n".join(f"  {name:<19}{summary}" for name, summary in COMMANDS.items())
    usage = (
        f"Usage: compiler-rl COMMAND [--help] [FLAGS]\n       compiler-rl --version\n\n{listing}"
    )
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(usage)
        return
    if arguments[0] in ("--version", "version"):
        print(f"compiler-rl {_version()}")
        return
    name, *words = arguments
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}.\n{usage}")
    # Compiles use the cores; a second thread in NumPy would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    command = importlib.import_module(f"compiler_rl.cli.{name}")
    values = flags.FlagValues()
    command.define_flags(values)
    is_positional = getattr(command, "POSITIONAL", False)
    end = words.index("--") if "--" in words else len(words)
    if {"-h", "--help"} & set(words[:end]):
        print(f"{command.__doc__}\nFlags:\n{_describe(values)}")
        return
    try:
        _, *unparsed = values([name, *words[:end]])
        unparsed += words[end + 1 :]
        if unparsed and not is_positional:
            raise flags.Error(f"unexpected argument {unparsed[0]!r}")
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.')}. See `compiler-rl {name} --help`.") from None
    cache.limit_bytes()  # A mistake in it is reported now, and not by a worker.
    scratch.remove_stale()
    try:
        if is_positional:
            command.run(values, unparsed)
        else:
            command.run(values)
    finally:
        cache.trim()


def _version() -> str:
    from importlib import metadata  # Slow to import, and no other command needs it.

    try:
        return metadata.version("compiler-rl")
    except metadata.PackageNotFoundError:
        return "(run from source that is not installed, so its version is unknown)"


def _describe(values: flags.FlagValues) -> str:
    lines = []
    for name in values:
        flag = values[name]
        text = flag.help.partition(";\n")[0]  # absl appends its own advice on repeating.
        default = "" if flag.default in (None, []) else f" Default: {flag.default}."
        lines += [f"  --{name}", flags.text_wrap(text + default, 96, indent=" " * 6)]
    return "\n".join(lines)


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)
