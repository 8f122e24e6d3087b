"""Whether one network with several tasks or skills pays, on the programs of agents.py.

python benchmarks/several_models.py tasks   # one agent for three objectives, against experts
python benchmarks/several_models.py skills  # skills as the starting policies of `tune`
"""

import argparse
from collections.abc import Iterator

import gin
from agents import Arena

import compiler_rl
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.reports import table
from compiler_rl.storage import scratch

TASKS = ("size", "static", "stack")
TUNE_MINUTES = 1
Row = dict[str, str]


def tasks(arena: Arena, seconds: float) -> Iterator[Row]:
    """The experts share the time that each of the other agents gets."""
    joint = f"RegallocPriority.objective = '{','.join(TASKS)}'"

    def gains(policy: compiler_rl.Policy) -> Row:
        collector = arena.collector("tasks", [joint])
        score = collector.problem.evaluate(arena.corpora[-1], policy, collector).as_json()
        return {task: f"{score['objectives'][task]['gain']:z.2%}" for task in TASKS}

    def trained(name: str, seconds: float, *bindings: str) -> Row:
        arena.run("tasks", arena.folder / name, seconds, bindings)
        return gains(locate.load_network(arena.folder / name / "last_policy.npz"))

    yield {"agent": "warm start", **gains(arena.warm_start)}
    yield {"agent": "by progress", **trained("progress", seconds, joint)}
    yield {"agent": "at random", **trained("random", seconds, joint, "Tasks.random_share = 1")}
    share = seconds / len(TASKS)
    experts = {t: trained(t, share, f"RegallocPriority.objective = '{t}'")[t] for t in TASKS}
    yield {"agent": "one expert per task", **experts}


def skills(arena: Arena, seconds: float) -> Iterator[Row]:
    """Plain SAC gets the same time, so that the skills are all that differs."""
    starts = {"pretrained": locate.load_network("pretrained")}
    for agent in ("sac", "skills"):
        arena.run(agent, arena.folder / agent, seconds, start=starts["pretrained"])
        starts[agent] = locate.load_network(arena.folder / agent / "last_policy.npz")
    gin.clear_config()
    path, workers = arena.corpora[-1].path, arena.executor.workers
    for name, policy in starts.items():
        models = [*map(policy.select, policy.models)] or [policy]
        scores = (compiler_rl.evaluate(path, m, num_workers=workers).scores[0] for m in models)
        tuned = compiler_rl.tune(
            path, arena.folder / f"tuned-{name}", policy=policy, minutes=TUNE_MINUTES,
            options=False, allocation=False, num_workers=workers,
        )  # fmt: skip
        alone = ", ".join(f"{score.gain:z.2%}" for score in scores)
        yield {"start": name, "alone": alone, "after the search": f"{tuned.gain:z.2%}"}


def main() -> None:
    parts = {"tasks": (tasks, "regalloc_priority"), "skills": (skills, "inlining")}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--cpu_seconds", type=float, default=180, help="For each agent.")
    parser.add_argument("--num_workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    measure, problem = parts[options.part]
    with (
        LocalExecutor(toolchain.find(), options.num_workers) as executor,
        scratch.directory() as folder,
    ):
        rows = list(measure(Arena(problem, executor, folder, options.seed), options.cpu_seconds))
    print(table.format_rows(rows))


if __name__ == "__main__":
    main()
