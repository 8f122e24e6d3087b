"""The environments' names in Gymnasium. `import_hook` registers them."""

from types import ModuleType

ENTRY_POINTS = {
    "Inlining-v0": "compiler_rl.environment.inlining:InliningEnv",
    "Recipes-v0": "compiler_rl.environment.recipes:RecipesEnv",
    "RegallocEviction-v0": "compiler_rl.environment.allocation:EvictionEnv",
    "RegallocPriority-v0": "compiler_rl.environment.allocation:PriorityEnv",
}


def register(gymnasium: ModuleType) -> None:
    for name, entry_point in ENTRY_POINTS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point)
