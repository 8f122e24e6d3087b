"""The entry point of `compiler-rl-cc`, and the quick way through it."""

import gc
import os
import signal
import sys

USAGE = """\
Usage: compiler-rl-cc CLANG [ARGUMENT]...
       compiler-rl-cc --shims POLICY

Runs clang with a learned policy, and is put before it as ccache is. Example:
  cmake -DCMAKE_CXX_COMPILER_LAUNCHER=compiler-rl-cc -DCMAKE_CXX_FLAGS=-Oz ...

--shims prints a folder that does the same for any build, if it is first on PATH. Example:
  PATH=$(compiler-rl-cc --shims tuned):$PATH ninja -C build

Environment:
  COMPILER_RL_POLICY       a policy, `pretrained` (if unset), `pretrained-ir` or `default`; join
                           several with `:`
  COMPILER_RL_EXCLUDE      patterns, apart by spaces, of functions to leave to the heuristic
  COMPILER_RL_SKIP_HOT     1 leaves the functions that a profile shows to be hot to the heuristic
  COMPILER_RL_STRICT       1 makes it an error if any part of a tuned result is not applied
  COMPILER_RL_ROUTE        `plugin` or `channel`; if unset, the plugin where it has been set up
  COMPILER_RL_RECORD_LINK  1 writes each link's command to OUTPUT.link, for extract_corpus"""


def main() -> None:
    gc.disable()  # This process is short, and imports are most of what it allocates.
    from compiler_rl.launcher import command as command_line

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = sys.argv[1:]
    if words == ["--version"]:
        import importlib.metadata

        print(f"compiler-rl-cc {importlib.metadata.version('compiler-rl')}")
        return None
    if words[:1] == ["--shims"]:
        from compiler_rl.launcher import run

        return run.print_shims(words[1:])
    if "COMPILER_RL_SHIM" in os.environ:  # The compiler may look for its linker on PATH.
        from compiler_rl.llvm import wrappers

        os.environ["PATH"] = wrappers.without_shims(os.environ["PATH"])
    if not words or words[0].startswith("-"):
        asked = words in (["-h"], ["--help"])
        print(USAGE, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    command = command_line.parse(words)
    if command.may_optimise:
        from compiler_rl.launcher import run

        words = run.with_policy(command)
    # Python ignores these, and clang would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        print(f"compiler-rl-cc: cannot start {words[0]}: {error.strerror}.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
