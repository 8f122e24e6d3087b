"""A run's results as one HTML page, without scripts or external assets."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError
from compiler_rl.policy import file
from compiler_rl.policy.earlier import run as earlier
from compiler_rl.reports import report_curve, report_html, report_scores
from compiler_rl.reports.report_html import Html, bar, join, judged, section, table, tag
from compiler_rl.reports.report_scores import Score
from compiler_rl.storage import files

FILE_NAME = "report.html"
_RUN, _EVALUATION, _EXPLANATION = "run.json", "evaluation.json", "explanation.json"
_FEATURES_SHOWN = 12
_FAILURES_SHOWN = 100
_SCORE_TILES = 3

_SIZE = "Bytes of flash after a real link, against plain clang."
_COST = (
    "Spill, reload and copy cost, weighted by block frequency, against plain clang: "
    "the geometric mean over functions. It is LLVM's estimate, not a measured running time."
)


def write(root_dir: Path) -> Path:
    """Writes the page from the JSON files in `root_dir`, and returns its path."""
    results = _Results(*(_read(root_dir / name) for name in (_RUN, _EVALUATION, _EXPLANATION)))
    if not results.run and not results.evaluation:
        raise InputError(
            f"{root_dir} holds neither {_RUN} nor {_EVALUATION}. Name the --root_dir of a run, "
            f"or first run `compiler-rl evaluate --json {root_dir / _EVALUATION}`."
        )
    output = root_dir / FILE_NAME
    files.check_replaceable(output, "an earlier report", _is_report)
    try:
        page = _page(root_dir, results)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{_RUN}, {_EVALUATION} or {_EXPLANATION} in {root_dir} is damaged "
            f"({type(error).__name__}: {error}). Run the command that wrote it again."
        ) from None
    # A module's name need not be valid UTF-8, but the page must be.
    files.write_bytes(output, page.encode(errors="backslashreplace"))
    return output


@dataclasses.dataclass(frozen=True)
class _Results:
    """The content of each file; empty if there is none."""

    run: Mapping[str, Any]
    evaluation: Mapping[str, Any]
    explanation: Mapping[str, Any]

    @property
    def evaluated(self) -> Sequence[Score]:
        return self.evaluation.get("programs") or ()

    @property
    def validated(self) -> Sequence[Score]:
        """Without the programs that were also evaluated, as that covers all their modules."""
        evaluated = {score["name"] for score in self.evaluated}
        return [each for each in self.run.get("best_scores") or () if each["name"] not in evaluated]

    def role(self, program: str) -> str:
        if not self.run.get("train_programs"):
            return ""  # Traces and bare evaluations do not say what the policy has seen.
        if program in self.run["train_programs"]:
            return "trained on"
        return "validation" if program in self.run.get("validation_programs", ()) else "unseen"


def _read(path: Path) -> Mapping[str, Any]:
    if not path.exists():
        return {}
    value = files.read_json(path)
    if not isinstance(value, dict):
        raise InputError(f"{path} was not written by compiler-rl. Move it out of {path.parent}.")
    files.check_version(value.get("format_version"), 1, path)
    return value


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as page:
        return report_html.GENERATOR.encode() in page.read(300)


def _page(root_dir: Path, results: _Results) -> str:
    run, scores = results.run, [*results.evaluated, *results.validated]
    problem = str((run or results.evaluation)["problem"]).replace("_", " ")
    title = f"{root_dir.resolve().name}: {problem} policy"
    algorithm = run.get("algorithm", "").removesuffix("AgentConfig")
    facts = [algorithm, run.get("clang"), f"seed {run['seed']}" if "seed" in run else ""]
    return report_html.page(
        title,
        tag("h1", title),
        tag("p", " · ".join(filter(None, facts))),
        _tiles(results),
        _staleness(root_dir),
        _curve(run),
        _progress(run.get("progress") or ()),
        _programs(scores, results),
        _features(results.explanation.get("features") or ()),
        section("What changed most", "", scores and report_scores.changes(scores)),
        _failures(run, scores),
        _settings(run),
    )


def _tiles(results: _Results) -> Html:
    run, tiles = results.run, list[tuple[str, str]]()

    def add_gain(gain: float, label: str) -> None:
        tiles.append((judged(f"{gain:z.2%}", gain), label))

    if len(results.evaluated) <= _SCORE_TILES:  # All or none, so as not to pick the best.
        for score in results.evaluated:
            role = results.role(score["name"])
            add_gain(report_scores.gain(score), f"saved on {score['name']}{role and f' ({role})'}")
    if run.get("best_gain") is not None:
        where = "in validation" if run["held_out"] else "on the training code"
        add_gain(run["best_gain"], f"saved {where}")
    if run.get("agreement") is not None:
        tiles.append((f"{run['agreement']:.2%}", "agreement with the traces"))
    if run.get("decisions"):
        tiles.append((f"{run['decisions']:,}", "decisions"))
    if run.get("wall_seconds") is not None:
        cpu = f"of training, {_duration(run['cpu_seconds'])} of CPU"
        tiles.append((_duration(run["wall_seconds"]), cpu))
    return report_html.tiles(tiles)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _staleness(root_dir: Path) -> Html:
    """A resumed run replaces the policy, but not what was measured of the earlier one."""
    policy = root_dir / file.FILE_NAME
    slack = 2  # Seconds: copying a run touches its files in any order.
    return join(
        tag("p", f"{path.name} is older than the policy, and may describe another.", class_="bad")
        for path in (root_dir / _EVALUATION, root_dir / _EXPLANATION)
        if policy.exists() and path.exists()
        if path.stat().st_mtime + slack < policy.stat().st_mtime
    )


def _curve(run: Mapping[str, Any]) -> Html:
    if not run.get("validations"):
        return Html()
    seen = "held out of training" if run["held_out"] else "which it also trained on"
    note = f"What the greedy policy saves on {', '.join(run['validation_programs'])}, {seen}."
    columns = {"saved": "gain"}
    if run.get("held_out_modules"):
        columns[f"saved on {run['held_out_modules']} held-out modules"] = "module_gain"
    stages = {"warm start": "warm_start", "last": "last", "best, and kept": "best"}
    gains = {
        name: [run.get(f"{stage}_{key}") for key in columns.values()]
        for name, stage in stages.items()
    }
    others = {f"shipped: {name}": gain for name, gain in run.get("shipped_gains", {}).items()}
    others["the best one's clone for export"] = run.get("llvm_gain")
    gains |= {name: [gain] for name, gain in others.items() if gain is not None}
    rows = [
        [name, *("" if gain is None else judged(f"{gain:z.2%}", gain) for gain in row)]
        for name, row in gains.items()
    ]
    curve = report_curve.draw(run["validations"], run.get("best_iteration"))
    return section("Learning curve", note, join([curve, table(["policy", *columns], rows)]))


def _progress(updates: Sequence[Mapping[str, float]]) -> Html:
    titles = {"reward": "mean reward of an episode", "kl": "KL of an update", "entropy": "entropy"}
    trends = [
        report_curve.trend(points, title)
        for key, title in titles.items()
        if (points := [(each["update"], each[key]) for each in updates if key in each])
    ]
    note = "A reward is counted against the other rollouts of the same module."
    return section("Updates", note, join(trends))


def _programs(scores: Sequence[Score], results: _Results) -> Html:
    if not scores:
        return Html()
    sizes = report_scores.is_size(scores[0])
    title, note = ("Linked size", _SIZE) if sizes else ("Allocation cost", _COST)
    if results.validated:
        note += " Validation chose the policy, and may use only a sample of a program's modules."
    return section(title, note, report_scores.summary(scores, results.role))


def _features(features: Sequence[Mapping[str, Any]]) -> Html:
    shown = features[:_FEATURES_SHOWN]
    largest = max((each["bits"] for each in shown), default=0)
    rows = [
        [tag("code", each["name"]), bar(f"{each['bits']:.3f}", each["bits"], largest)]
        for each in shown
    ]
    note = f"The first {len(shown)} of {len(features)} features, as compiler-rl explain ranks them."
    return section("What drives the policy", note, rows and table(["feature", "bits"], rows))


def _failures(run: Mapping[str, Any], scores: Sequence[Score]) -> Html:
    causes = dict(run.get("failures") or {})
    for score in scores:
        listed = dict.fromkeys(score["failed_modules"], "") | score.get("failures", {})
        causes |= {f"{score['name']}/{module}": cause for module, cause in listed.items()}
    if not causes:
        return section("Failures", "", tag("p", "No module failed."))
    shown = list(causes.items())[:_FAILURES_SHOWN]
    note = f"Modules that failed: {len(causes):,}. They count at their default and gain nothing."
    if len(shown) < len(causes):
        note += f" These are the first {len(shown)}."
    entries = (join([tag("h3", module), tag("pre", cause)]) for module, cause in shown)
    return section("Failures", note, join(entries))


def _settings(run: Mapping[str, Any]) -> Html:
    counts = [f"{run[key]:,} {key}" for key in ("iterations", "updates", "episodes") if key in run]
    note = ", ".join(counts)
    if run.get("train_programs"):
        note = f"Trained on {', '.join(run['train_programs'])}: {note}"
    text = earlier.summary(run).get("gin", "")
    settings = tag("details", tag("summary", "gin settings"), tag("pre", text))
    return section("The run", "", run and join([tag("p", f"{note}."), settings]))
