"""A policy that reads the plugin's features can carry a clone of itself that reads only LLVM's."""

import base64
import dataclasses
from pathlib import Path
from typing import NamedTuple

from compiler_rl.errors import InputError
from compiler_rl.policy import file
from compiler_rl.policy.portable import PortablePolicy

KEY = "llvm_form"  # In the metadata.


class Form(NamedTuple):
    clone: PortablePolicy
    # What each saved in the validation of the run.
    gain: float
    original_gain: float

    def describe(self) -> str:
        kept = f", so it keeps {self.gain / self.original_gain:z.0%} of the gain"
        return (
            f"On LLVM's own features, a clone of the policy saved {self.gain:z.2%} in validation, "
            f"where the policy saved {self.original_gain:z.2%}"
            f"{kept if 0 <= self.gain <= self.original_gain > 0 else ''}."
        )


def added(policy: PortablePolicy, form: Form) -> PortablePolicy:
    stored = {**form._asdict(), "clone": base64.b64encode(file.encode(form.clone)).decode()}
    return dataclasses.replace(policy, metadata={**policy.metadata, KEY: stored})


def of(policy: PortablePolicy) -> Form | None:
    if not (stored := policy.metadata.get(KEY)):
        return None
    try:
        clone = file.decode(base64.b64decode(stored["clone"]), Path(KEY))
        return Form(clone, float(stored["gain"]), float(stored["original_gain"]))
    except (KeyError, TypeError, ValueError):
        raise InputError(f"The policy's {KEY} is damaged. Restore the file.") from None
