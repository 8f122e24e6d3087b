"""A policy's file as the JSON that the plugin reads. The launcher makes it, so it needs no NumPy.

Arrays are Base64, which keeps every bit, and spares each compile the parsing of decimal numbers.
"""

import array
import base64
import functools
import json
import sys
from typing import Any

from compiler_rl.advisors.plugin import steps
from compiler_rl.errors import InputError
from compiler_rl.policy import peek, regret

# A step is tried with real code if that is expected to save this share of the function.
_LEAST_DOUBT = 0.001


@functools.lru_cache(maxsize=4)
def as_json(data: bytes, source: str) -> bytes:
    """`source` names the file in messages. The plugin checks that the arrays fit each other."""
    meta, arrays = peek.unpack(data, source)
    try:
        further = {}
        if meta["format"] == peek.TUNED:
            keys, bits = _tensor(arrays["keys"], "q"), _tensor(arrays["decisions"], "B")
            further["tuned"] = {"keys": keys, "decisions": bits}
            meta, arrays = peek.unpack(arrays["network"].values.tobytes(), source)
        return json.dumps(_network(meta, arrays) | further).encode()
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{source} is a damaged policy ({type(error).__name__}: {error}). "
            "Restore it or make it again."
        ) from None


def as_chooser(data: bytes, source: str) -> dict[str, object]:
    """The settings that apply a policy for recipes."""
    network = json.loads(as_json(data, source))
    doubt = _LEAST_DOUBT if regret.is_scored_by(peek.unpack(data, source)[0]["metadata"]) else None
    return {"chooser": {**network, "steps": steps.among(network["features"]), "least_doubt": doubt}}


def _network(meta: dict[str, Any], arrays: dict[str, peek.Array]) -> dict[str, object]:
    if meta["head"] not in ("categorical", "q") or meta["mask"]:
        raise ValueError("its head does not choose between two answers")
    if unknown := {layer["kind"] for layer in meta["layers"]} - {"dense"}:
        raise ValueError(f"unknown kind of layer {unknown}")
    return {
        "features": [spec["name"] for spec in meta["features"]],
        **{name: _tensor(arrays[name]) for name in ("knots", "mean", "gain")},
        "constants": meta["constants"],
        "layers": [
            {name: _tensor(arrays[f"{name}{index}"]) for name in ("kernel", "bias")}
            | {"activation": layer["activation"]}
            for index, layer in enumerate(meta["layers"])
        ],
        "categorical": meta["head"] == "categorical",
        "epsilon": meta["exploration"]["epsilon"],
    }


def _tensor(source: peek.Array, typecode: str = "f") -> dict[str, object]:
    values = array.array(typecode, source.values)
    if sys.byteorder == "big":
        values.byteswap()
    return {"shape": source.shape, "base64": base64.b64encode(values).decode()}
