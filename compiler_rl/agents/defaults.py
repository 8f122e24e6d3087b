"""Our defaults for TF-Agents' classes, which give way to whatever gin binds for them."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import gin
import tensorflow as tf

# So that a gin file can say `PPOAgent.optimizer = @Adam()`.
gin.external_configurable(tf.keras.optimizers.Adam, module="tf.keras.optimizers")
gin.external_configurable(tf.nn.relu, "relu", module="tf.nn")
gin.external_configurable(tf.nn.tanh, "tanh", module="tf.nn")


def unbound(configurable: Callable[..., Any], **defaults: Any) -> dict[str, Any]:
    """Those of `defaults` that `configurable` takes and that nobody has chosen a value for."""
    chosen: set[str] = set()
    configurable = inspect.unwrap(configurable)
    while isinstance(configurable, functools.partial):
        chosen |= set(configurable.keywords)
        configurable = configurable.func
    with contextlib.suppress(ValueError):  # Unknown to gin.
        chosen |= set(gin.get_bindings(configurable, resolve_references=False))
    target = configurable.__init__ if inspect.isclass(configurable) else configurable
    parameters = inspect.signature(target).parameters
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {
        name: value
        for name, value in defaults.items()
        if name not in chosen and (takes_any or name in parameters)
    }
