"""A policy's file, read without NumPy for the launcher's quick start."""

import array
import json
import struct
import sys
from pathlib import Path
from typing import Any, NamedTuple

from compiler_rl.errors import InputError

FILE_NAME = "policy.npz"
MAX_BYTES = 256 << 20
NETWORK, TUNED = "compiler-rl policy", "compiler-rl tuned policy"
VERSIONS = {NETWORK: 1, TUNED: 1}
_FIRST_ENTRY = b"meta.npy"
_TYPECODES = {"<f4": "f", "<f8": "d", "<i8": "q", "|u1": "B"}


class Array(NamedTuple):
    shape: tuple[int, ...]
    values: "array.array[Any]"  # In row-major order.


def read_bounded(path: Path) -> bytes:
    """The bytes of a policy file of any kind."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES} bytes for a policy.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the policy {path}: {error.strerror}. Check the path."
        ) from None


def description(data: bytes) -> dict[str, Any] | None:
    """The JSON that `storage.archive` stores first and uncompressed; None for any other file."""
    try:
        name_bytes, extra_bytes = struct.unpack_from("<HH", data, 26)
        if data[:4] != b"PK\3\4" or data[30 : 30 + name_bytes] != _FIRST_ENTRY:
            return None
        start = data.index(b"\n", 30 + name_bytes + extra_bytes + 10) + 1  # After .npy's header.
        meta = json.loads(data[start : data.index(b"PK\3\4", start)])
    except (struct.error, ValueError, RecursionError):
        return None
    return meta if isinstance(meta, dict) and isinstance(meta.get("metadata"), dict) else None


def feature_names(meta: dict[str, Any]) -> list[str]:
    """Of the network in a `description`. Damage is left for the real reader to report."""
    specs = meta.get("features")
    listed = specs if isinstance(specs, list) else ()
    return [str(spec.get("name")) for spec in listed if isinstance(spec, dict)]


def unpack(data: bytes, source: object) -> tuple[dict[str, Any], dict[str, Array]]:
    """Like `storage.archive.unpack`, for a policy of either kind."""
    import io  # Not at the top, where every compile of a build would pay for them.
    import zipfile
    import zlib

    from compiler_rl.storage import files

    damage = (EOFError, KeyError, RuntimeError, SyntaxError, TypeError, ValueError)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES} bytes")
            arrays = {n.removesuffix(".npy"): _array(archive.read(n)) for n in archive.namelist()}
        meta = json.loads(arrays.pop("meta").values.tobytes())
        newest = VERSIONS.get(meta["format"])
    except (zipfile.BadZipFile, zlib.error, *damage) as error:
        raise InputError(f"{source} is damaged ({error}). Restore it or make it again.") from None
    if not newest:
        raise InputError(f"{source} is a {meta['format']}, not a policy. Check the path.")
    files.check_version(meta.get("version"), newest, source)
    return meta, arrays


def _array(entry: bytes) -> Array:
    import ast

    end = entry.index(b"\n", 10)
    header = ast.literal_eval(entry[entry.index(b"{", 10) : end].decode())
    shape, values = header["shape"], array.array(_TYPECODES[header["descr"]], entry[end + 1 :])
    if sys.byteorder == "big":
        values.byteswap()
    if header["fortran_order"]:
        rows, _ = shape
        values = array.array(values.typecode, (x for at in range(rows) for x in values[at::rows]))
    return Array(shape, values)


def sub_model(path: Path) -> tuple[Path, str | None]:
    """Splits POLICY@NAME, which chooses among the models of a policy that has several."""
    whole, _, name = str(path).rpartition("@")
    is_split = whole and name and not path.exists() and Path(whole).exists()
    return (Path(whole), name) if is_split else (path, None)
