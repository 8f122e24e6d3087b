"""The ways to run an export: its two models, as LLVM runs them, and the launcher."""

import json
import os
import subprocess
import sys

import numpy as np

from compiler_rl import export  # noqa: F401 - sets TensorFlow up.
from compiler_rl.llvm.wire import TYPE_CODES
from tests import support

import tensorflow as tf  # isort: skip


def run_saved_model(folder, decision, rows):
    model = tf.saved_model.load(str(folder), tags="serve")
    action = model.signatures["action"]
    _, inputs = action.structured_input_signature
    batch = {name: rows[name].reshape(-1, *spec.shape) for name, spec in inputs.items()}
    (output,) = action.structured_outputs.values()
    each = tf.function(
        lambda: tf.map_fn(
            lambda row: action(**row)[decision], batch, fn_output_signature=output.dtype
        ),
        autograph=False,
    )
    return each().numpy().reshape(len(rows))


def run_tflite(folder, decision, rows):
    interpreter = tf.lite.Interpreter(str(folder / "model.tflite"))
    interpreter.allocate_tensors()
    offered = {f"action_{name}:0": name for name in rows.dtype.names}
    inputs = [(each, offered[each["name"]]) for each in interpreter.get_input_details()]
    first, *_ = json.loads((folder / "output_spec.json").read_text())
    spec = first["tensor_spec"]
    outputs = {each["name"]: each for each in interpreter.get_output_details()}
    output = outputs[f"{spec['name']}:{spec['port']}"]
    assert first["logging_name"] == decision
    assert (np.dtype(TYPE_CODES[spec["type"]]), spec["shape"]) == (output["dtype"], [1])
    assert all(each["dtype"] == rows[name].dtype for each, name in inputs)
    decisions = []
    for row in rows:
        for each, name in inputs:
            interpreter.tensor(each["index"])().flat = row[name]
        interpreter.invoke()
        decisions.append(interpreter.get_tensor(output["index"])[0])
    return np.array(decisions)


def launch(policy_path, clang, output):
    """Compiles hull.cpp through compiler-rl-cc, which must succeed silently. Returns the object."""
    launcher = [sys.executable, "-c", "from compiler_rl.launcher.main import main; main()"]
    command = [clang.clang, *support.SIZE_FLAGS, "-c", "hull.cpp", "-o", output]
    variables = {"COMPILER_RL_POLICY": str(policy_path), "PYTHONPATH": str(support.ROOT)}
    done = subprocess.run(
        [*launcher, *command], cwd=support.SHAPES, env=os.environ | variables, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return support.unmarked(output.read_bytes())
