"""Importing TensorFlow the way TF-Agents needs it, and without its start-up noise."""

import contextlib
import functools
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

from compiler_rl.errors import InputError


@functools.cache
def load(*, with_agents: bool = False) -> None:
    """Each package that uses TensorFlow calls this before its other imports."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The networks are tiny and the cores are for compiling. One thread also repeats exactly.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    try:
        with quiet():
            import tensorflow as tf

            if with_agents:
                import tf_agents  # noqa: F401
    except ModuleNotFoundError as error:
        raise InputError(
            f"This command needs TensorFlow ({error}). Install compiler-rl with its dependencies."
        ) from None
    tf.get_logger().setLevel(logging.ERROR)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Holds back what native code writes to standard error, unless the block fails."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        saved = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(saved, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)
