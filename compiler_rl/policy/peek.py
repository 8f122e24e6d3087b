"""What a policy file says about itself, read without NumPy for the launcher's quick start."""

import json
import struct
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError

FILE_NAME = "policy.npz"
MAX_BYTES = 256 << 20
_FIRST_ENTRY = b"meta.npy"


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


def check(data: bytes, source: object) -> None:
    """Raises `InputError` unless every checksum of the file is right."""
    import io  # Not at the top, where every compile of a build would pay for them.
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            fault = archive.testzip() and "a wrong checksum"
    except (zipfile.BadZipFile, EOFError, NotImplementedError, RuntimeError, ValueError) as error:
        fault = str(error)
    if fault:
        raise InputError(f"{source} is damaged ({fault}). Restore it or make it again.")


def sub_model(path: Path) -> tuple[Path, str | None]:
    """Splits POLICY@NAME, which chooses among the models of a policy that has several."""
    whole, _, name = str(path).rpartition("@")
    is_split = whole and name and not path.exists() and Path(whole).exists()
    return (Path(whole), name) if is_split else (path, None)
