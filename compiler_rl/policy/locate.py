"""What `--policy_path` and COMPILER_RL_POLICY can name."""

from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.policy import file
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy

DEFAULT = "default"
PRETRAINED = "pretrained"
_PRETRAINED_PATH = Path(__file__).parent / "pretrained" / file.FILE_NAME


def load(name: str | Path, problem: str | None = None) -> Policy | None:
    """Loads a policy file, an export, a run's best policy or `pretrained`; None for `default`."""
    if name == DEFAULT:
        return None
    path = _PRETRAINED_PATH if name == PRETRAINED else Path(name)
    if path.is_dir():
        if not (path / file.FILE_NAME).exists():
            raise InputError(
                f"{path} holds no policy ({file.FILE_NAME}). Name an exported policy, the "
                "--root_dir of a run that has trained, `pretrained` or `default`."
            )
        path /= file.FILE_NAME
    policy = file.decode(file.read_bounded(path), path)
    if problem and policy.problem != problem:
        raise InputError(
            f"{name} is a policy for {policy.problem}, not {problem}. "
            f"Add --problem {policy.problem}, or name another policy."
        )
    return policy


def load_network(name: str | Path, problem: str | None = None) -> PortablePolicy:
    """`load`, for the commands that need the weights."""
    policy = load(name, problem)
    if not isinstance(policy, PortablePolicy):
        raise InputError(
            f"{name} is not a network that compiler-rl trained. "
            "Name a run's --root_dir, an exported policy or `pretrained`."
        )
    return policy
