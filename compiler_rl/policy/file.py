"""The portable policy's file, `policy.npz`. docs/formats.md describes it."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from compiler_rl.errors import Error, InputError
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy import peek
from compiler_rl.policy.interface import Action
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.policy.peek import FILE_NAME as FILE_NAME
from compiler_rl.policy.peek import MAX_BYTES as MAX_BYTES
from compiler_rl.policy.peek import read_bounded as read_bounded
from compiler_rl.policy.portable import ACTIVATIONS, Dense, Exploration, Head, PortablePolicy
from compiler_rl.storage import archive, files

_KIND = peek.NETWORK
_VERSION = peek.VERSIONS[_KIND]


def encode(policy: PortablePolicy) -> bytes:
    normaliser, layout = policy.normaliser, policy.normaliser.layout
    arrays = {"knots": normaliser.knots, "mean": normaliser.mean, "gain": normaliser.gain}
    for index, layer in enumerate(policy.layers):
        arrays |= {f"kernel{index}": layer.kernel, f"bias{index}": layer.bias}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise Error(
            "The policy's weights are not finite, so it is not saved. Lower the learning rate."
        )
    meta: dict[str, Any] = {
        "problem": policy.problem,
        "action": dataclasses.asdict(policy.action),
        "features": [spec.as_json() for spec in layout.features],
        "mask": layout.mask.as_json() if layout.mask else None,
        "layers": [{"kind": "dense", "activation": layer.activation} for layer in policy.layers],
        "head": policy.head.value,
        "constants": list(policy.constants),
        "exploration": dataclasses.asdict(policy.exploration),
        "metadata": dict(policy.metadata),
    }
    if policy.models:
        meta["models"] = [[name, list(constants)] for name, constants in policy.models.items()]
    return archive.pack(_KIND, _VERSION, meta, arrays)


def decode(data: bytes, source: object) -> PortablePolicy:
    meta, arrays = archive.unpack(data, source, _KIND, _VERSION, MAX_BYTES)
    try:
        policy = _assemble(meta, {name: a.astype(np.float32) for name, a in arrays.items()})
        _check(policy)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is a damaged policy ({type(error).__name__}: {error}). "
            "Restore it or export it again."
        ) from None
    return policy


def save(policy: PortablePolicy, path: Path) -> None:
    files.write_bytes(path, encode(policy))


def _assemble(meta: dict[str, Any], arrays: archive.Arrays) -> PortablePolicy:
    if unknown := {layer["kind"] for layer in meta["layers"]} - {"dense"}:
        raise ValueError(f"unknown kind of layer {unknown}")
    layout = Layout(
        tuple(map(TensorSpec.from_json, meta["features"])),
        TensorSpec.from_json(meta["mask"]) if meta["mask"] else None,
    )
    return PortablePolicy(
        problem=meta["problem"],
        action=Action(**meta["action"]),
        normaliser=Normaliser(layout, arrays["knots"], arrays["mean"], arrays["gain"]),
        layers=tuple(
            Dense(arrays[f"kernel{index}"], arrays[f"bias{index}"], layer["activation"])
            for index, layer in enumerate(meta["layers"])
        ),
        head=Head(meta["head"]),
        constants=tuple(meta["constants"]),
        exploration=Exploration(**meta["exploration"]),
        metadata=dict(meta["metadata"]),
        models={str(name): tuple(constants) for name, constants in meta.get("models", ())},
    )


def _check(policy: PortablePolicy) -> None:
    if unknown := {layer.activation for layer in policy.layers} - set(ACTIVATIONS):
        raise ValueError(f"unknown activation {unknown}")
    for name in policy.models:
        _check(policy.select(name))
    ones = {spec.name: np.ones((1, spec.size)) for spec in policy.normaliser.layout.specs}
    outputs = policy.outputs(policy.normaliser(ones))
    width = policy.action.choices or (1 if policy.head == Head.DETERMINISTIC else 2)
    if outputs.shape != (1, width) or policy.head.is_discrete != policy.action.is_discrete:
        raise ValueError("its last layer does not fit its action")
    if not np.isfinite(outputs).all():
        raise ValueError("its weights are not finite")
