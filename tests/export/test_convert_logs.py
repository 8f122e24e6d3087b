"""Distributions build clang without development mode, so logs are made of channel observations."""

import json
import subprocess

import numpy as np
import pytest

from compiler_rl import problems
from compiler_rl.advisors.channel import fifo
from compiler_rl.llvm import log
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy.interface import LOGITS
from compiler_rl.traces import files as trace_files
from tests import support

DECISION = TensorSpec("inlining_decision", "int64_t")
DEFAULT = TensorSpec("inlining_default", "int64_t")
REWARD = TensorSpec("reward", "float")


def write_log(path, specs, rows, extra, contexts=("",), score=None):
    """`extra` holds columns by spec. Rows are dealt evenly; a context ends with score 7."""
    header = {"features": [spec.as_json() | {"port": 0} for spec in (*specs, *extra)]}
    lines = [json.dumps(header | ({"score": score.as_json()} if score else {})).encode()]
    shares = np.array_split(np.arange(len(rows)), len(contexts))
    for context, share in zip(contexts, shares, strict=True):
        lines.append(json.dumps({"context": context}).encode())
        for step, row in enumerate(share):
            tail = [np.asarray(values[row], spec.code).tobytes() for spec, values in extra.items()]
            lines += [b'{"observation":%d}' % step, b"".join([rows[row].tobytes(), *tail])]
            if score:
                outcome = np.array(7 * (row == share[-1]), score.code)
                lines += [b'{"outcome":%d}' % step, outcome.tobytes()]
    path.write_bytes(b"\n".join([*lines, b""]))
    return path


@pytest.fixture
def convert(cli, tmp_path):
    def run(logs, problem="inlining"):
        trace = tmp_path / "trace"
        flags = ("--data_path", logs, "--output_path", trace, "--problem", problem)
        status, _, err = cli("convert_logs", *flags)
        if status:
            assert (status, trace.exists()) == (2, False)
            return err
        return list(trace_files.read([trace], problems.find(problem).action.name))

    return run


def test_what_llvms_own_logger_writes_is_read(tmp_path, each_clang):
    # With plain files in place of the FIFOs, the channel leaves a log behind.
    (tmp_path / "file.in").write_bytes(bytes(8000))
    base = f"{fifo.INLINER.channel_option}={tmp_path}/file"
    command = [str(each_clang.clang), "-Oz", "-c", str(support.SHAPES / "hull.cpp"), "-o/dev/null"]
    subprocess.run([*command, *fifo.mllvm(fifo.INLINER.enable_option, base)], check=True)
    live = []
    with fifo.Channel([fifo.INLINER], tmp_path) as line:
        line.start([*command, *line.mllvm_flags()], timeout=60)
        for query in line:
            live.append(query.observation)
            query.answer(0)

    (context,) = log.read(tmp_path / "file.out")

    assert [row.tobytes() for row in context.observations] == live
    assert context.observations["callee_basic_block_count"].min() == 1


def test_inlining_logs_give_the_same_episodes_as_the_channel(convert, tmp_path, default_episodes):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "empty").touch()
    for index, each in enumerate(default_episodes):
        labels = {DEFAULT: each.actions, DECISION: each.actions}
        write_log(tmp_path / "logs" / f"{index}.log", each.specs, each.observations, labels)

    converted = convert(tmp_path / "logs")

    for found, expected in zip(converted, default_episodes, strict=True):
        assert found.specs == expected.specs
        assert np.array_equal(found.observations, expected.observations)
        assert np.array_equal(found.actions, expected.actions)


def test_a_models_decisions_and_logits_are_kept(convert, tmp_path, observed):
    specs, rows = observed[
        "inlining"
    ]  # Several megabytes, so records straddle the reader's chunks.
    logits = np.random.default_rng(0).normal(size=(len(rows), 2)).astype(np.float32)
    taken = logits.argmax(axis=1)
    extra = {TensorSpec(LOGITS, "float", (1, 2)): logits, DEFAULT: 1 - taken, DECISION: taken}

    (episode,) = convert(write_log(tmp_path / "log", specs, rows, extra))

    assert np.array_equal(episode.observations, rows)
    assert np.array_equal(episode.actions, taken)
    assert np.array_equal(episode.policy_info[LOGITS], logits)


def test_eviction_gives_an_episode_per_function_without_masked_choices(convert, tmp_path, observed):
    specs, rows = observed["regalloc_eviction"]
    rows = rows[:10]
    taken = rows["mask"][:, 0].argmax(axis=1)
    taken[0] = rows["mask"][0, 0].argmin()
    extra = {TensorSpec("index_to_evict", "int64_t"): taken}
    path = write_log(tmp_path / "log", specs, rows, extra, ("f", "g"), REWARD)

    f, g = convert(path, "regalloc_eviction")

    assert (f.context, f.cost, f.actions.tolist()) == ("f", 7, taken[1:5].tolist())
    assert (g.context, g.cost, g.actions.tolist()) == ("g", 7, taken[5:].tolist())
    assert g.observations.tobytes() == rows[5:].tobytes()
    assert not g.rewards.any()


def test_priorities_are_continuous(convert, tmp_path, observed):
    specs, rows = observed["regalloc_priority"]
    priorities = rows["li_size"][:, 0] + 0.5
    extra = {TensorSpec("priority", "float"): priorities}
    blank = write_log(tmp_path / "blank", specs, np.zeros_like(rows), extra, ["f"], REWARD)
    path = write_log(tmp_path / "log", specs, rows, extra, ["f"], REWARD)

    assert "Every feature in the logs is 0" in convert(blank, "regalloc_priority")
    assert np.array_equal(convert(path, "regalloc_priority")[0].actions, priorities)


def test_mistakes_name_the_log(convert, tmp_path, default_episodes):
    each, path = default_episodes[0], tmp_path / "a.log"
    assert f"no log at {path}" in convert(path)

    write_log(path, each.specs, each.observations, {DECISION: each.actions + 1})
    assert f"{path} has an impossible inlining_decision" in convert(path)
    assert f"{path} has no priority" in convert(path, "regalloc_priority")

    path.write_bytes(path.read_bytes()[:-9])
    assert f"{path} is damaged or is not a training log: it ends in the middle" in convert(path)

    path.write_bytes(b"")
    assert "no decision" in convert(path)
