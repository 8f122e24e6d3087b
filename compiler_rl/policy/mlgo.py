"""A policy folder that MLGO (google/ml-compiler-opt) wrote, run on LiteRT.

Its model declares inputs that are not features: `inlining_default`, which MLGO's networks discard,
and TF-Agents' `step_type`, `reward` and `discount`. Like any input that no operation reads, they
need not be supplied.
"""

import contextlib
import dataclasses
import hashlib
import os
import shlex
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm.wire import TYPE_CODES, Header, TensorSpec
from compiler_rl.policy import file
from compiler_rl.policy.interface import require_features
from compiler_rl.storage import files

MODEL = "model.tflite"
OUTPUT_SPEC = "output_spec.json"
SELECTOR = "model_selector"

_PROBLEMS = {
    "inlining_decision": "inlining",
    "index_to_evict": "regalloc_eviction",
    "priority": "regalloc_priority",
}
_PREFIX = "action_"
_ALWAYS_ZERO = ("step_type", "reward", "discount")  # LLVM never writes them either.
_LABEL = "inlining_default"
_BLIND = ("SHAPE", "ZEROS_LIKE")  # Operations that do not look at their input's values.
_STDERR_LOCK = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class MlgoPolicy:
    problem: str
    model: bytes
    features: Mapping[int, TensorSpec]  # Those that the model reads, by tensor index.
    decision: int  # A tensor index.
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    selector: tuple[int, str] | None = None  # Its tensor index, and the name of the sub-model.

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        """Whether it samples is up to the model, so `seed` has no effect."""
        require_features(tuple(self.features.values()), header.features)
        return _Actor(self, header)


def load(folder: Path, sub_model: str | None = None) -> MlgoPolicy:
    problem, output = _read_output_spec(folder / OUTPUT_SPEC)
    path = folder / MODEL
    model = file.read_bounded(path)
    try:
        interpreter = _interpreter(model)
        read = _tensors_read(interpreter)
        features = {
            each["index"]: _feature(each)
            for each in interpreter.get_input_details()
            if each["index"] in read
        }
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path} is not a model that LLVM could run ({cause}). Convert it again with MLGO."
        ) from None
    if any(spec.name == _LABEL for spec in features.values()):
        raise InputError(
            f"{path} computes with {_LABEL}, which LLVM's release mode does not supply either. "
            "Train it again without that feature, as MLGO's own configuration does."
        )
    outputs = {each["name"]: each for each in interpreter.get_output_details()}
    if output not in outputs or outputs[output]["shape"].prod() != 1:
        raise InputError(
            f"{folder / OUTPUT_SPEC} takes the decision from {output}, but {MODEL} has no such "
            f"output of one element; it has {', '.join(outputs)}. Use the file made with the model."
        )
    selectors = [index for index, spec in features.items() if spec.name == SELECTOR]
    if selectors and not sub_model:
        raise InputError(f"{path} holds several models. Choose one, as in {folder}@NAME.")
    if sub_model and not selectors:
        raise InputError(f"{path} has no {SELECTOR}, so it is one model. Leave out @{sub_model}.")
    supplied = {i: s for i, s in features.items() if s.name not in (*_ALWAYS_ZERO, SELECTOR)}
    selector = (selectors[0], sub_model) if sub_model else None
    return MlgoPolicy(problem, model, supplied, outputs[output]["index"], selector=selector)


def selector_value(name: str) -> np.ndarray:
    """As LLVM's release mode sets it: the two halves of the name's hash, the high one first."""
    digest = hashlib.md5(name.encode(), usedforsecurity=False).digest()
    return np.frombuffer(digest, "<u8")[::-1].copy()


def conversion_advice(folder: Path) -> str:
    """For a folder with only a SavedModel."""
    script = (
        "import pathlib, sys, tensorflow as tf; folder = sys.argv[1]; "
        f'pathlib.Path(folder, "{MODEL}").write_bytes('
        "tf.lite.TFLiteConverter.from_saved_model(folder).convert())"
    )
    return (
        f"{folder} has a SavedModel but no {MODEL}. Convert it with:\n"
        f"  {shlex.join(['python', '-c', script, str(folder)])}"
    )


class _Actor:
    def __init__(self, policy: MlgoPolicy, header: Header) -> None:
        self._interpreter = _interpreter(policy.model)
        self._decision = self._interpreter.tensor(policy.decision)
        if policy.selector:
            index, name = policy.selector
            self._interpreter.tensor(index)().flat = selector_value(name)
        offered = {spec.name: spec for spec in header.features}
        self._feeds = [
            (
                self._interpreter.tensor(index),
                (np.dtype(offered[spec.name].code), spec.size, header.offsets[spec.name]),
            )
            for index, spec in policy.features.items()
        ]

    def act(self, observation: bytes) -> float:
        for tensor, place in self._feeds:
            tensor().flat = np.frombuffer(observation, *place)
        try:
            self._interpreter.invoke()
        except RuntimeError as error:
            raise InputError(
                f"The policy's {MODEL} failed ({error}). Convert it again with MLGO."
            ) from None
        return self._decision().item()

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}


def _read_output_spec(path: Path) -> tuple[str, str]:
    """The problem, and the name of the tensor that holds the decision."""
    value = files.read_json(path)
    try:
        spec = value[0]["tensor_spec"]
        return _PROBLEMS[value[0]["logging_name"]], f"{spec['name']}:{spec['port']}"
    except (LookupError, TypeError):
        raise InputError(
            f"{path} does not start with a decision: a tensor_spec whose logging_name is one of "
            f"{', '.join(_PROBLEMS)}. Use the file that MLGO saved with the model."
        ) from None


def _feature(details: Mapping[str, Any]) -> TensorSpec:
    name, dtype = details["name"].removesuffix(":0"), np.dtype(details["dtype"])
    types = [each for each, code in TYPE_CODES.items() if np.dtype(code) == dtype]
    if not name.startswith(_PREFIX) or not types:
        raise ValueError(f"its {dtype} input {details['name']} is not a numeric {_PREFIX}*:0")
    return TensorSpec(name.removeprefix(_PREFIX), types[0], tuple(details["shape"].tolist()))


def _tensors_read(interpreter: Any) -> set[int]:
    # The public way, LiteRT's flatbuffer schema, takes longer to import than a small compile.
    operations = [op for op in interpreter._get_ops_details() if op["op_name"] not in _BLIND]
    read = {int(index) for each in operations for index in each["inputs"]}
    return read | {each["index"] for each in interpreter.get_output_details()}


def _interpreter(model: bytes) -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError as error:
        raise InputError(
            f"An MLGO policy needs LiteRT ({error}). Install it: pip install ai-edge-litert"
        ) from None
    # Without a delegate, whose set-up would be paid again for each module.
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    with _silence():
        interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        interpreter.tensor(each["index"])().fill(0)
    return interpreter


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """LiteRT remarks on a model's layout on standard error, which belongs to the compiler."""
    with _STDERR_LOCK, open(os.devnull, "wb") as nowhere:
        saved = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
