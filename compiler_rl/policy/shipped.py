"""The policies that come with the package, by the names that stand for them."""

from pathlib import Path

PRETRAINED = "pretrained"
PRETRAINED_IR = "pretrained-ir"
PRETRAINED_REGALLOC = "pretrained-regalloc"
PRETRAINED_V1 = "pretrained-v1"
CURRENT = (PRETRAINED, PRETRAINED_IR, PRETRAINED_REGALLOC)
NAMES = (*CURRENT, PRETRAINED_V1)


def path(name: str | Path) -> Path:
    """The file of the shipped policy `name`. Any other name is a path."""
    if name in NAMES:
        return Path(__file__).with_name("pretrained") / f"{name}.npz"
    return Path(name)
