"""Calling a small TensorFlow graph thousands of times.

`tf.function` works out the type of its nested arguments anew at each call. For a gradient step of
our networks, that takes nearly as long as the step itself.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import tensorflow as tf


class Compiled:
    """`function` as a graph for each set of argument shapes.

    Its arguments are nests of arrays and None, always of one structure for one set of shapes. It
    returns a list of tensors.
    """

    def __init__(self, function: Callable[..., list[tf.Tensor]], *, xla: bool) -> None:
        self._function, self._xla = function, xla
        self._graphs: dict[Hashable, Any] = {}

    @property
    def traced(self) -> bool:
        return bool(self._graphs)

    def trace(self, *arguments: Any) -> None:
        """Makes the graph for `arguments`, and the variables that it creates, but runs nothing."""
        self._graph(arguments, tf.nest.flatten(arguments))

    def __call__(self, *arguments: Any) -> Sequence[tf.Tensor]:
        leaves = tf.nest.flatten(arguments)
        graph = self._graph(arguments, leaves)
        tensors = [tf.constant(leaf) for leaf in leaves if leaf is not None]
        outputs: Sequence[tf.Tensor] = graph.inference_fn.call_flat(
            *tensors, *graph.captured_inputs
        )
        return outputs

    def _graph(self, arguments: Any, leaves: Sequence[Any]) -> Any:
        kinds = tuple(None if leaf is None else (tuple(leaf.shape), leaf.dtype) for leaf in leaves)
        if kinds not in self._graphs:
            structure = tf.nest.map_structure(lambda leaf: 0, arguments)

            def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
                given = iter(tensors)
                values = [next(given) if kind else None for kind in kinds]
                return self._function(*tf.nest.pack_sequence_as(structure, values))

            function = tf.function(flat, jit_compile=self._xla, autograph=False)
            specs = [tf.TensorSpec(*kind) for kind in kinds if kind]
            self._graphs[kinds] = function.get_concrete_function(*specs)
        return self._graphs[kinds]
