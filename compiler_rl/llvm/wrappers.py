"""Programs that stand in for a compiler under its name: ccache's symbolic links, and our shims."""

import os
import shutil

CACHES = frozenset({"ccache", "sccache", "distcc", "icecc"})
BEHIND = ".behind"  # A folder of shims has this one, with a link to what each of them runs.


def is_shim(program: str) -> bool:
    return os.path.islink(_link_of(program))


def without_shims(path: str) -> str:
    """`path` is a value of PATH."""
    return ":".join(each for each in path.split(":") if not os.path.isdir(f"{each}/{BEHIND}"))


def behind(program: str, path: str | None = None, directory: str = ".") -> str:
    """The file that `program` runs in the end, or `program` if there is none."""
    if is_shim(program):
        program = os.readlink(_link_of(program))
    folders = without_shims(os.environ.get("PATH", "") if path is None else path).split(":")
    on_path = [os.path.join(each, os.path.basename(program)) for each in folders]
    for name in [program, *on_path] if "/" in program else on_path:
        file = os.path.abspath(os.path.join(directory, name)) if name[0] != "/" else name
        if os.path.basename(os.path.realpath(file)) in CACHES:
            continue
        if shutil.which(file):
            return file
        if name == program:
            break
    return program


def _link_of(program: str) -> str:
    return os.path.join(os.path.dirname(program), BEHIND, os.path.basename(program))
