"""The policies that come with the package, by the names that stand for them."""

from pathlib import Path

PRETRAINED = "pretrained"
PRETRAINED_IR = "pretrained-ir"
PRETRAINED_REGALLOC = "pretrained-regalloc"
PRETRAINED_V1 = "pretrained-v1"
PRETRAINED_RECIPES = "pretrained-recipes"
CURRENT = (PRETRAINED, PRETRAINED_IR, PRETRAINED_RECIPES, PRETRAINED_REGALLOC)
NAMES = (*CURRENT, PRETRAINED_V1)

# It has no file: it stands for two networks, and these further settings of the plugin.
PRETRAINED_SIZE = "pretrained-size"
SIZE_PARTS = (PRETRAINED_IR, PRETRAINED_RECIPES)
# Callees as arguments would make calls through pointers, whose depth on the stack has no bound.
SIZE_SETTINGS = {"merges": {"*": "constants"}, "outline": True, "trial_bytes": 240_000}


def path(name: str | Path) -> Path:
    """The file of the shipped policy `name`. Any other name is a path."""
    if name in NAMES:
        return Path(__file__).with_name("pretrained") / f"{name}.npz"
    return Path(name)
