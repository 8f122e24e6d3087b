"""The two models, under the names that LLVM looks for.

Release mode compiles the SavedModel's signature `action`, whose inputs are named after the features
and whose output is named after the decision. Development mode loads the TFLite model, in which the
converter has turned those inputs into `action_<feature>:0`.
"""

from pathlib import Path
from typing import Any

import tensorflow as tf

from compiler_rl.export import graph
from compiler_rl.policy.interface import Action
from compiler_rl.policy.portable import PortablePolicy

SIGNATURE = "action"


def write_saved_model(policy: PortablePolicy, folder: Path) -> None:
    @tf.function(autograph=False)
    def action(**features: tf.Tensor) -> dict[str, tf.Tensor]:
        return {policy.action.name: graph.decide(policy, features)}

    signatures = {SIGNATURE: action.get_concrete_function(**graph.input_specs(policy))}
    tf.saved_model.save(tf.Module(), str(folder), signatures)


def convert_to_tflite(saved_model: Path) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model), [SIGNATURE])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    return converter.convert()


def output_spec(action: Action, tflite: bytes) -> list[dict[str, Any]]:
    """Read from the converted model, as LLVM silently takes output 0 for a name that it lacks."""
    (output,) = tf.lite.Interpreter(model_content=tflite).get_output_details()
    name, _, port = output["name"].rpartition(":")
    spec = {
        "name": name,
        "port": int(port),
        "type": "int64_t" if action.is_discrete else "float",
        "shape": output["shape"].tolist(),
    }
    return [{"logging_name": action.name, "tensor_spec": spec}]
