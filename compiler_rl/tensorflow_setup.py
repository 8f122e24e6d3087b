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
            f"This needs TensorFlow and TF-Agents ({error}). {install_hint()}"
        ) from None
    if with_agents and not tf.keras.Model.__module__.startswith("tf_keras"):
        raise InputError(
            "TensorFlow is already loaded with Keras 3, and TF-Agents needs Keras 2. Import "
            "compiler_rl.agents before tensorflow, or set TF_USE_LEGACY_KERAS=1."
        )
    tf.get_logger().setLevel(logging.ERROR)


def install_hint() -> str:
    """How to get from the small install to the full one, on this Python."""
    where = "For the full install, run this in the checkout of compiler-rl"
    if sys.version_info < (3, 12):
        return f"{where}: pip install ."
    # TF-Agents pins a pygame that has no wheels for these, and only uv can lift a pin.
    if sys.version_info < (3, 14):
        return f"{where}: pip install uv && uv pip install ."
    return f"{where}, with Python 3.11 to 3.13: pip install uv && uv pip install ."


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
