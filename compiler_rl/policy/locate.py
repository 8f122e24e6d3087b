"""What `--policy_path` and COMPILER_RL_POLICY can name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError
from compiler_rl.llvm import options
from compiler_rl.policy import decisions, file, peek, shipped, withdrawn
from compiler_rl.policy.combined import CombinedPolicy
from compiler_rl.policy.earlier import tuned
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy

DEFAULT = "default"
PRETRAINED = shipped.PRETRAINED
PRETRAINED_PATH = shipped.path(PRETRAINED)


def load(name: str | Path, problem: str | None = None) -> Policy | None:
    """Loads a policy file, a folder that holds one, or a shipped one; None for `default`."""
    if name == DEFAULT:
        return None
    policy: Policy
    if name == shipped.PRETRAINED_SIZE:
        policy = CombinedPolicy(*map(load_network, shipped.SIZE_PARTS))
    else:
        policy = _read(shipped.path(name))
    check_problem(policy, name, problem or policy.problem)
    return policy


def check_problem(policy: Policy, name: str | Path, problem: str) -> None:
    if policy.problem != problem:
        raise InputError(
            f"{name} is a policy for {policy.problem}, not {problem}. "
            f"Add --problem {policy.problem}, or name another policy."
        )


def load_network(name: str | Path, problem: str | None = None) -> PortablePolicy:
    """`load`, for the commands that need the weights."""
    policy = load(name, problem)
    if not isinstance(policy, PortablePolicy):
        raise InputError(
            f"{name} is not a network that compiler-rl trained. "
            "Name a run's --root_dir, an exported policy or `pretrained`."
        )
    return policy


def _read(path: Path) -> Policy:
    path, sub_model = peek.sub_model(path)
    if path.is_dir():
        if (path / decisions.FILE_NAME).exists():
            path /= decisions.FILE_NAME
        elif (path / file.FILE_NAME).exists():
            path /= file.FILE_NAME
        elif (path / "model.tflite").exists():
            from compiler_rl.policy import mlgo  # Late, as the launcher starts for each compile.

            return mlgo.load(path, sub_model)
        elif (path / "saved_model.pb").exists():
            from compiler_rl.policy import mlgo

            raise InputError(mlgo.conversion_advice(path))
        else:
            raise InputError(
                f"{path} holds no policy ({file.FILE_NAME}, or MLGO's model.tflite). Name an "
                "exported policy, the --root_dir of a run that has trained, MLGO's saved_policy "
                "folder, `pretrained` or `default`."
            )
    policy = _read_file(path)
    if not sub_model:
        return policy
    if not (isinstance(policy, PortablePolicy) and policy.models):
        raise InputError(f"{path} is one model. Leave out @{sub_model}.")
    if sub_model not in policy.models:
        raise InputError(
            f"{path} has no model {sub_model}. Choose from {', '.join(policy.models)}."
        )
    return policy.select(sub_model)


def _read_file(path: Path) -> Policy:
    data = file.read_bounded(path)
    if path.name == decisions.FILE_NAME:
        return _named(decisions.decode(data, path), path)
    return tuned.decode(data, path) if tuned.is_tuned(data) else file.decode(data, path)


def _without_withdrawn(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    kept, dropped = withdrawn.options(options.stored(metadata))
    return {**metadata, **options.as_metadata(kept)} if dropped else metadata


def _named(stored: decisions.Decisions, path: Path) -> NamedPolicy:
    try:
        settings = _without_withdrawn(stored.settings)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Restore it or tune again.") from None
    stored = stored._replace(settings=settings, recipes=withdrawn.recipes(stored.recipes)[0])
    network = decisions.network_path(stored.settings, path)
    return NamedPolicy(
        stored, file.decode(file.read_bounded(network), network) if network else None
    )
