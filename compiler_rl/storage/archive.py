"""Arrays plus JSON in one `.npz` file: the container of policies and checkpoints.

The entry `meta` holds UTF-8 JSON with at least `format` and `version`. Nothing is pickled, the
zip's checksums reveal damage, and equal contents give equal bytes.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.storage import files

Arrays = dict[str, np.ndarray]


def pack(kind: str, version: int, meta: Mapping[str, Any], arrays: Arrays) -> bytes:
    text = json.dumps({"format": kind, "version": version, **meta}, sort_keys=True)
    entries = {"meta": np.frombuffer(text.encode(), np.uint8), **arrays}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in entries.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array), allow_pickle=False)
    return buffer.getvalue()


def unpack(
    data: bytes, source: object, kind: str, newest: int, max_bytes: int | None = None
) -> tuple[dict[str, Any], Arrays]:
    """The inverse of `pack`. `source` names the file in messages."""
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            if max_bytes is not None and size > max_bytes:
                raise InputError(f"{source} unpacks to {size} bytes; the limit is {max_bytes}.")
            for name in archive.namelist():
                entry = io.BytesIO(archive.read(name))
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(entry)
        meta = json.loads(arrays.pop("meta").tobytes())
        found = meta["format"]
    except _DAMAGE as error:
        raise InputError(
            f"{source} is damaged or is not a {kind} ({error}). Restore it or make it again."
        ) from None
    if found != kind:
        raise InputError(f"{source} is a {found}, not a {kind}. Check the path.")
    files.check_version(meta.get("version"), newest, source)
    return meta, arrays


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
