"""`PortablePolicy.decide` for one observation, in TensorFlow operations.

Each function mirrors its namesake in `compiler_rl.policy`. The graph has static shapes, no
variables, and only operations that TFLite has built in and XLA can compile ahead of time.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy import mlgo
from compiler_rl.policy.normaliser import FINITE_LIMIT, LOG_LIMIT, Layout, Normaliser
from compiler_rl.policy.portable import MASKED_SCORE, TIE, PortablePolicy

_ACTIVATIONS = {"linear": tf.identity, "relu": tf.nn.relu, "tanh": tf.tanh}


def input_specs(policy: PortablePolicy) -> dict[str, tf.TensorSpec]:
    selector = [TensorSpec(mlgo.SELECTOR, "uint64_t", (2,))] if policy.models else []
    return {spec.name: _input_spec(spec) for spec in (*policy.normaliser.layout.specs, *selector)}


def _input_spec(spec: TensorSpec) -> tf.TensorSpec:
    """LLVM's shapes start with the batch size of 1, except those of embeddings and the selector."""
    shape = spec.shape if spec.shape[:1] == (1,) else (1, *spec.shape)
    return tf.TensorSpec(shape, tf.as_dtype(np.dtype(spec.code).name), spec.name)


def decide(policy: PortablePolicy, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """The greedy action, with shape [1]."""
    layout = policy.normaliser.layout
    inputs = _normalise(policy.normaliser, _arrange(layout, features))
    constants = _constants(policy, features)
    if layout.mask is None:
        return _greedy(policy, _outputs(policy, [inputs, *constants]))
    allowed = tf.not_equal(_column(features[layout.mask.name]), 0.0)
    rows = [tf.tile(each, [layout.mask.size, 1]) for each in constants]
    scores = _outputs(policy, [inputs, tf.cast(allowed, tf.float32), *rows])
    return _greedy(policy, tf.reshape(tf.where(allowed, scores, MASKED_SCORE), [1, -1]))


def _arrange(layout: Layout, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Shape [rows, channels]: a row per column of the mask, or a single one."""
    rows = layout.mask.size if layout.mask else 1
    parts = []
    for spec in layout.features:
        if layout.is_per_column(spec):
            parts.append(_column(features[spec.name]))
        else:
            row = tf.reshape(tf.cast(features[spec.name], tf.float32), [1, -1])
            parts.append(tf.tile(row, [rows, 1]) if rows > 1 else row)
    return tf.concat(parts, axis=1)


def _column(feature: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(feature, tf.float32), [-1, 1])


def _normalise(normaliser: Normaliser, arranged: tf.Tensor) -> tf.Tensor:
    # NaN goes first, because the runtimes disagree on its minimum and maximum.
    values = _clip(tf.where(tf.equal(arranged, arranged), arranged, 0.0), FINITE_LIMIT)
    below = tf.less(normaliser.knots.astype(np.float32), tf.expand_dims(values, -1))
    ranks = tf.reduce_sum(tf.cast(below, tf.float32), axis=-1)
    magnitudes = tf.math.log1p(tf.abs(values))
    logs = (tf.where(values < 0, -magnitudes, magnitudes) - normaliser.mean) * normaliser.gain
    return tf.concat([ranks * normaliser.rank_step - 1, _clip(logs, LOG_LIMIT)], axis=1)


def _clip(values: tf.Tensor, limit: np.float32) -> tf.Tensor:
    return tf.maximum(tf.minimum(values, limit), -limit)


def _constants(policy: PortablePolicy, features: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    """A row of them, if there are any. A selector that names no model gets the first."""
    if not policy.models:
        return [tf.constant([policy.constants], tf.float32)] if policy.constants else []
    # TFLite does not compare unsigned integers.
    known = np.array(list(map(mlgo.selector_value, policy.models))).view(np.int64)
    matches = tf.equal(known, tf.bitcast(features[mlgo.SELECTOR], tf.int64))
    chosen = tf.argmax(tf.reduce_min(tf.cast(matches, tf.float32), axis=1)[None], axis=1)
    return [tf.gather(np.array(list(policy.models.values()), np.float32), chosen)]


def _outputs(policy: PortablePolicy, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    values = tf.concat(inputs, axis=1) if len(inputs) > 1 else inputs[0]
    for layer in policy.layers:
        kernel, bias = layer.kernel.astype(np.float32), layer.bias.astype(np.float32)
        values = _ACTIVATIONS[layer.activation](tf.matmul(values, kernel) + bias)
    return values


def _greedy(policy: PortablePolicy, outputs: tf.Tensor) -> tf.Tensor:
    if policy.action.mask:
        best = tf.reduce_max(outputs, axis=1, keepdims=True)
        outputs = tf.minimum(outputs, best - TIE * (1 + tf.abs(best)))
    if policy.head.is_discrete:
        return tf.argmax(outputs, axis=1, output_type=tf.int64)
    centre, radius = policy.action.centre_and_radius
    value = centre + radius * tf.tanh(tf.reshape(outputs[:, :1], [1]))
    return tf.exp(value) if policy.action.logarithmic else value
