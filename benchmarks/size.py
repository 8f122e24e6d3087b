"""Linked size of the test programs under each method, and gain against CPU time.

    python benchmarks/size.py [--work runs/benchmarks] [--minutes 10] [--seeds 3] [METHOD ...]

The methods are threshold, bc, ppo, es, bc_max, pretrained and tune; the default is all of them,
which takes about three hours on two cores. Finished runs and scores are kept in `--work`, so the
command can be stopped and run again. Only `tune` sees a test program before it is scored.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pretrain import compiler_rl, data_flags, train

from compiler_rl.evaluate import table
from compiler_rl.programs import catalogue

METHODS = ("threshold", "bc", "ppo", "es", "bc_max", "pretrained", "tune")
LEARNERS = ("ppo", "es", "bc_max")
Scores = dict[str, dict[str, Any]]  # The entries of `evaluate --json`, by program.


def evaluate(result: Path, programs: Sequence[catalogue.Program], *flags: object) -> Scores:
    if not result.exists():
        compiler_rl("evaluate", *data_flags(programs), "--json", result, *flags)
    return {entry["name"]: entry for entry in json.loads(result.read_text())["programs"]}


def with_threshold(work: Path, label: str, threshold: int) -> Scores:
    """Plain clang with `-inline-threshold`, scored against plain clang without it."""
    programs = {"train": catalogue.TRAIN, "test": catalogue.TEST}[label]
    plain = evaluate(work / f"default-{label}.json", programs, "--policy_path=default")
    changed = evaluate(
        work / f"threshold-{threshold}-{label}.json",
        programs,
        "--policy_path=default",
        f"--gin_bindings=CorpusFlags.add=['-mllvm', '-inline-threshold={threshold}']",
    )
    return {
        name: {
            **plain[name],
            **{key: entry[key] for key in ("policy_bytes", "policy_object_bytes")},
        }
        for name, entry in changed.items()
    }


def gain(entry: dict[str, Any], kind: str = "bytes") -> float:
    return 1 - entry[f"policy_{kind}"] / entry[f"default_{kind}"]


def results(options: argparse.Namespace) -> Iterator[tuple[str, Scores]]:
    work = options.work

    def tested(name: str, policy: object) -> Scores:
        return evaluate(work / f"{name}.json", catalogue.TEST, "--policy_path", policy)

    if "threshold" in options.methods:
        best = max(
            options.thresholds,
            key=lambda value: sum(map(gain, with_threshold(work, "train", value).values())),
        )
        yield f"-inline-threshold={best}", with_threshold(work, "test", best)
    if "bc" in options.methods:
        if not (work / "bc" / "run.json").exists():
            trace = work / "default.tfrecord"
            compiler_rl("collect_traces", *data_flags(catalogue.TRAIN), "--output_path", trace)
            compiler_rl("train_bc", "--data_path", trace, "--root_dir", work / "bc")
        yield "BC", tested("bc", work / "bc")
    budget = ("--num_iterations", options.iterations) if options.iterations else ()
    for method in (each for each in LEARNERS if each in options.methods):
        for seed in range(options.seeds if method == "ppo" else 1):
            run = work / f"{method}-{seed}"
            if not (run / "report.html").exists():
                flags = ("--gin_files", f"inlining/{method}.gin", "--seed", seed)
                train(run, *flags, *(budget or ("--minutes", options.minutes)))
            minutes = json.loads((run / "run.json").read_text())["cpu_seconds"] / 60
            yield f"{method}, seed {seed}, {minutes:.0f} CPU-min", tested(run.name, run)
    if "pretrained" in options.methods:
        yield "pretrained", tested("pretrained", "pretrained")
    if "tune" in options.methods:
        scores: Scores = {}
        for program in catalogue.TEST:
            tuned, result = work / f"tune-{program.name}", work / f"tune-{program.name}.json"
            if not result.exists():
                flags = ("--output_path", tuned, "--minutes", options.minutes)
                compiler_rl("tune", *data_flags([program]), *flags)
            scores |= evaluate(result, [program], "--policy_path", tuned)
        yield "tune (on that program)", scores


def plot(work: Path) -> Path:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for path in sorted(work.glob("*/run.json")):
        if points := json.loads(path.read_text())["validations"]:
            minutes = [point["cpu_seconds"] / 60 for point in points]
            gains = [100 * point["gain"] for point in points]
            axes.plot(minutes, gains, marker=".", label=path.parent.name)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="CPU-minutes", ylabel="Linked size saved on the validation program (%)")
    axes.legend()
    figure.savefig(work / "learning.png", dpi=100)
    return work / "learning.png"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--iterations", type=int, help="the learners' budget, instead of minutes")
    parser.add_argument("--seeds", type=int, default=3, help="of PPO")
    parser.add_argument("--thresholds", type=int, nargs="+", default=[10, 15, 20, 25, 35])
    options = parser.parse_args()
    if unknown := set(options.methods) - set(METHODS):
        parser.error(f"unknown methods {sorted(unknown)}")
    rows: list[dict[str, str]] = []
    for method, scores in results(options):
        if not rows:
            sizes = {name: f"{entry['default_bytes']:,}" for name, entry in scores.items()}
            rows.append({"linked size saved (object sum)": "plain -Oz, bytes", **sizes})
        cells = {n: f"{gain(e):z.2%} ({gain(e, 'object_bytes'):z.1%})" for n, e in scores.items()}
        rows.append({"linked size saved (object sum)": method, **cells})
    print(table.format_rows(rows))
    if set(LEARNERS) & set(options.methods):
        print(f"Learning curves: {plot(options.work)}")


if __name__ == "__main__":
    main()
