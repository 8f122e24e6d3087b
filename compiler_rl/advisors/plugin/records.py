"""Reading the decisions that the plugin recorded.

Each module has one file, `*.records`, of five parts:

1. A line of JSON with the `version`, the channel's `features` and `advice`, the `triple`, the
   `source`, the `premises`, the number of `fallbacks` from tuned decisions to the network, the sort
   keys `place` and `time`, and the sizes `names` (bytes), `decisions` and `outputs` (floats).
2. The names of functions, each ended by a zero byte.
3. For each decision, the indices of the caller's and the callee's name as 32-bit integers. Then a
   byte each for the wish, the answer, the heuristic's answer (2 if unknown), whether LLVM did
   inline, and whether the call is protected.
4. The features of each decision, as 64-bit integers.
5. If the network sampled, its two outputs for each decision, as 32-bit floats.
"""

import io
import json
import struct
from pathlib import Path

from compiler_rl.advisors.records import Decision, Stream
from compiler_rl.errors import Error
from compiler_rl.llvm.wire import Header
from compiler_rl.storage import files

_VERSION = 1
_ROW = struct.Struct("<II??B??")
_DEFAULTS = (False, True, None)
_OUTPUT_BYTES = 4


def read(folder: Path) -> list[Stream]:
    """One stream per module, in the order of compiling. Empty if there is no folder.

    The modules of a ThinLTO link are in the order of their names, unless the plugin had `ask`.
    """
    found = []
    for path in folder.glob("*.records"):
        try:
            found.append(_read_file(path))
        except (IndexError, KeyError, TypeError, ValueError, struct.error) as error:
            raise Error(
                f"The plugin's records {path} are damaged ({error}). Run the command again."
            ) from None
    return [stream for _, stream in sorted(found, key=lambda pair: pair[0])]


def _read_file(path: Path) -> tuple[tuple[str, int], Stream]:
    """What to sort the stream by, and the stream."""
    data = path.read_bytes()
    file = io.BytesIO(data)
    meta = json.loads(file.readline())
    files.check_version(meta["version"], _VERSION, path)
    header, count = Header.from_json(meta), meta["decisions"]
    sizes = (
        meta["names"],
        count * _ROW.size,
        count * header.observation_bytes,
        meta["outputs"] * _OUTPUT_BYTES,
    )
    if file.tell() + sum(sizes) != len(data):
        raise ValueError("the file is not as long as its first line says")
    table, rows, observations, outputs = map(file.read, sizes)
    names = table.decode(errors="replace").split("\0")
    decisions = [
        Decision(names[caller], names[callee], wish, answer, _DEFAULTS[usual], done, protected=kept)
        for caller, callee, wish, answer, usual, done, kept in _ROW.iter_unpack(rows)
    ]
    premises = {callee: tuple(numbers) for callee, numbers in meta["premises"].items()}
    about = meta["triple"], meta["fallbacks"], meta["source"], premises
    stream = Stream(header, observations, decisions, outputs, *about)
    return (meta["place"], meta["time"]), stream
