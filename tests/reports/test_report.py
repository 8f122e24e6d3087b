import html.parser
import json
import os
import re

import pytest

from compiler_rl import problems
from compiler_rl.collect.collector import Collector
from compiler_rl.reports import report
from compiler_rl.scoring.scores import scores_as_json
from tests import support

HOSTILE = '<script>alert("&")</script>" onload="x'


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self._texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self._texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)


@pytest.fixture(scope="module")
def score(corpus, collector, policy):
    return collector.problem.evaluate(corpus, policy, collector).as_json()


def write_run(folder, gains=(0.0, -0.02, 0.031, 0.025), **changes):
    run = {
        "format_version": 1, "problem": "inlining", "algorithm": "PPO", "seed": 0,
        "clang": "clang version 22", "gin": "", "train_programs": ["lua"],
        "validation_programs": ["shapes"], "held_out": True, "iterations": 30, "updates": 300,
        "episodes": 900, "decisions": 45000, "wall_seconds": 120.0, "cpu_seconds": 230.0,
        "warm_start_gain": gains[0] if gains else None, "last_gain": gains[-1] if gains else None,
        "best_gain": max(gains, default=None), "best_scores": [], "failures": {},
        "validations": [
            {"iteration": 10 * i, "wall_seconds": 30.0 * i, "cpu_seconds": 60.0 * i, "gain": gain}
            for i, gain in enumerate(gains)
        ],
    }  # fmt: skip
    (folder / "run.json").write_text(json.dumps(run | changes))


def write_evaluation(folder, *scores):
    evaluation = {"format_version": 1, "problem": "inlining", "programs": scores}
    (folder / "evaluation.json").write_text(json.dumps(evaluation))


def test_a_real_evaluation_shows_its_sizes_and_demangled_functions(
    cli, tmp_path, corpus, policy_path
):
    evaluation = tmp_path / "evaluation.json"
    cli("evaluate", "--data_path", corpus.path, "--policy_path", policy_path, "--json", evaluation)
    (score,) = json.loads(evaluation.read_text())["programs"]

    status, out, _ = cli("report", "--root_dir", tmp_path)

    assert (status, out) == (0, f"{tmp_path / 'report.html'}\n")
    text = Page(tmp_path / "report.html").text
    assert f"{score['default_bytes']:,} {score['policy_bytes']:,} {score['gain']:.2%}" in text
    assert "hull_area(unsigned int)" in text
    assert "_Z" not in text
    worst = score["modules"][0]
    growth = worst["policy_bytes"] - worst["default_bytes"]
    assert re.search(rf"grew most object file .* bytes {worst['name']} \S+ \S+ \+{growth:,}", text)
    assert "unseen" not in text  # Nothing here says what the policy trained on.


def test_register_allocation_shows_cost_ratios(tmp_path, clang, collector):
    corpus = support.make_corpus(tmp_path / "fast", clang, [support.SHAPES / "hull.cpp"], ["-O2"])
    problem = problems.find("regalloc_eviction")()
    score = problem.evaluate(corpus, None, Collector(problem, collector.executor))
    evaluation = scores_as_json(problem.name, [score])
    change = {"name": "_Z1fi", "module": "a.c", "default_cost": 8, "policy_cost": 4}
    evaluation["programs"][0]["functions"] = [change | {"cost_ratio": 0.5}]
    (tmp_path / "evaluation.json").write_text(json.dumps(evaluation))

    text = Page(report.write(tmp_path)).text

    assert "Allocation cost" in text
    assert f"fast 1.0000 0.00% {score.function_count}" in text
    assert re.search(r"fell most .* f\(int\) +in a.c 8.0 4.0 0.500", text)


def test_the_curve_has_a_point_per_validation_around_the_default(tmp_path):
    write_run(tmp_path)

    page = Page(report.write(tmp_path))

    (zero,) = [float(each["y1"]) for _, each in page.tags if each.get("class") == "zero"]
    (points,) = [each["points"] for tag, each in page.tags if tag == "polyline"]
    heights = [zero - float(point.split(",")[1]) for point in points.split()]
    scale = heights[2] / 0.031
    assert scale > 0
    assert [height / scale for height in heights] == pytest.approx([0, -0.02, 0.031, 0.025], 0.01)
    assert "warm start 0.00% last 2.50% best, and kept 3.10%" in " ".join(page.text.split())


@pytest.mark.parametrize("gains", [(), (0.0,), (-3.5, -3.5)])
def test_a_run_that_barely_started_has_a_report(tmp_path, gains):
    write_run(tmp_path, gains)

    assert ("Learning curve" in Page(report.write(tmp_path)).text) == bool(gains)


def test_each_program_says_whether_the_policy_saw_it(tmp_path, score):
    write_run(tmp_path, best_scores=[score])
    write_evaluation(tmp_path, score | {"name": "lua"}, score | {"name": "libsass"})

    text = Page(report.write(tmp_path)).text

    for row in ("lua trained on", "libsass unseen", "shapes validation"):
        assert row in text


def test_flash_ram_and_stack_frames_are_shown_for_the_users_link(tmp_path, score):
    firmware = {
        "own_link": True,
        "default_flash_bytes": 5000,
        "policy_flash_bytes": 4800,
        "default_ram_bytes": 100,
        "policy_ram_bytes": 108,
        "stack_frames": [{"name": "_Z3isrv", "default_bytes": 8, "policy_bytes": 528}],
    }
    write_evaluation(tmp_path, score | firmware)

    text = Page(report.write(tmp_path)).text

    assert "4,800 (-200) 108 (+8)" in text
    assert "isr() 8 528 +520" in text


def test_names_are_escaped_and_nothing_is_loaded(tmp_path, score):
    change = [{"name": HOSTILE, "default_bytes": 1, "policy_bytes": 2}]
    hostile = score | {"name": HOSTILE, "functions": change, "modules": change}
    write_run(
        tmp_path,
        **dict.fromkeys(("algorithm", "clang", "gin", "problem"), HOSTILE),
        validation_programs=[HOSTILE],
        failures={HOSTILE: HOSTILE, "caf\udce9.c": "it crashed"},
    )
    write_evaluation(tmp_path, hostile)
    features = {"format_version": 1, "features": [{"name": HOSTILE, "bits": 0.25}]}
    (tmp_path / "explanation.json").write_text(json.dumps(features))

    page = Page(report.write(tmp_path))

    assert f"{HOSTILE} 0.250" in page.text
    assert "caf\\udce9.c it crashed" in page.text
    assert not {"script", "link", "img"} & {tag for tag, _ in page.tags}
    assert not {"onload", "src", "href"} & {name for _, each in page.tags for name in each}
    assert "url(" not in page.text


def test_an_evaluation_of_an_earlier_policy_is_flagged(tmp_path, score):
    write_evaluation(tmp_path, score)
    (tmp_path / "policy.npz").touch()
    assert "older than the policy" not in Page(report.write(tmp_path)).text

    os.utime(tmp_path / "evaluation.json", (0, 0))
    assert "evaluation.json is older than the policy" in Page(report.write(tmp_path)).text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", "{", "not valid JSON"),
        ("run.json", '{"format_version": 2}', "Upgrade"),
        ("evaluation.json", '{"format_version": 1, "programs": [{}]}', "is damaged"),
        ("report.html", "<p>My notes", "not an earlier report"),
    ],
)
def test_a_bad_file_is_named_and_kept(cli, tmp_path, name, content, message):
    write_run(tmp_path)
    (tmp_path / name).write_text(content)

    status, _, err = cli("report", "--root_dir", tmp_path)

    assert status == 2
    assert name in err
    assert message in err
    assert (tmp_path / name).read_text() == content


def test_a_folder_without_results_is_a_mistake(cli, tmp_path):
    status, _, err = cli("report", "--root_dir", tmp_path / "absent")

    assert status == 2
    assert "neither run.json nor evaluation.json" in err
