"""Trace files: TFRecords of episodes, whole or in shards, plain or compressed."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import tensorflow as tf
from google.protobuf.message import DecodeError

from compiler_rl.errors import Error, InputError
from compiler_rl.policy.interface import Action
from compiler_rl.problems.episode import Episode
from compiler_rl.storage import files
from compiler_rl.traces import example


def write(path: Path, episodes: Iterable[Episode], action: Action) -> int:
    """Writes `episodes`, compressed if the name ends in .gz. Returns how many there were."""
    check_replaceable(path)
    files.remove_partial_files(path.parent, path.name)
    count = 0
    options = "GZIP" if path.suffix == ".gz" else ""
    try:
        with files.replacing(path) as partial, tf.io.TFRecordWriter(str(partial), options) as file:
            for episode in episodes:
                record = example.encode(episode, action.name)
                file.write(record.SerializeToString(deterministic=True))
                count += 1
    except tf.errors.OpError as error:
        raise Error(f"Cannot write {path}: {error.message}") from None
    return count


def check_replaceable(path: Path) -> None:
    files.check_replaceable(path, "a trace", lambda old: _compression(old) is not None)


def read(
    patterns: Sequence[str | Path], action_name: str, info_names: Collection[str] = ()
) -> Iterator[Episode]:
    """The episodes in files, folders, glob patterns and NAME@SHARDS, one at a time."""
    for path in [path for pattern in patterns for path in _expand(str(pattern))]:
        compression = _compression(path)
        if compression is None and path.stat().st_size:
            raise InputError(
                f"{path} is damaged or is not a TFRecord. "
                "Make it with `compiler-rl collect_traces`."
            )
        done = 0
        try:
            for record in _records(path, compression or ""):
                parsed = tf.train.SequenceExample.FromString(record)
                if episode := example.decode(parsed, action_name, info_names):
                    yield episode
                done += 1
        except (tf.errors.OpError, DecodeError, LookupError, TypeError, ValueError) as error:
            cause = "its bytes are damaged" if isinstance(error, tf.errors.OpError) else error
            raise InputError(
                f"Cannot read record {done + 1} of the trace {path}: {cause}. Collect it again."
            ) from None


def _records(path: Path, compression: str) -> Iterator[bytes]:
    return tf.data.TFRecordDataset(os.fsencode(path), compression).as_numpy_iterator()


def _compression(path: Path) -> str | None:
    """The compression with which the first record's checksums hold, if there is one."""
    for compression in ("", "GZIP", "ZLIB") if path.is_file() else ():
        try:
            if next(_records(path, compression), None) is not None:
                return compression
        except tf.errors.OpError:
            continue
    return None


def _expand(pattern: str) -> list[Path]:
    path = Path(pattern)
    if path.is_file():
        return [path]
    if path.is_dir():
        found = sorted(each for each in path.glob("[!.]*") if each.is_file())
    elif shards := re.fullmatch(r"(.*)@(\d+)", pattern):
        count = int(shards[2])
        found = [Path(f"{shards[1]}-{index:05}-of-{count:05}") for index in range(count)]
    else:
        found = sorted(map(Path, glob.glob(pattern)))
    missing = [each for each in found if not each.is_file()] if found else [path]
    if missing:
        raise InputError(
            f"There is no trace at {missing[0]}. Make one with `compiler-rl collect_traces`."
        )
    return found
