"""Mistakes get exit status 2 and a message with the cause and the fix."""

import json
import random
import shutil

import pytest

from compiler_rl import configuration
from compiler_rl.cli.main import COMMANDS
from compiler_rl.storage import cache
from tests import support


@pytest.fixture
def evaluate(cli, corpus):
    def run(*flags, data_path=corpus.path):
        return cli("evaluate", "--data_path", data_path, "--policy_path", "default", *flags)

    return run


def test_no_arguments_list_the_commands(cli):
    status, out, _ = cli()
    assert status == 0 and all(name in out for name in COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluat"], "no command 'evaluat'"),
        (["evaluate", "--policy_path=default"], "--data_path"),
        (["doctor", "--clang"], "doctor --help"),
        (["doctor", "stray"], "unexpected argument 'stray'"),
    ],
)
def test_a_wrong_command(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out) == (2, "") and message in err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--num_workers=0", "num_workers"),
        ("--problem=unrolling", "Choose from inlining"),
        ("--policy_path=/no/policy", "Cannot read the policy /no/policy"),
        ("--data_path=/no/corpus", "extract_corpus"),
        ("--gin_files=inlining/no.gin", "inlining/ppo.gin"),
        ("--gin_bindings=Collector.timout=5", "timout"),
        ("--gin_bindings=Colector.timeout=5", "Colector"),
        ("--gin_bindings=Collector.timeout", "Name.parameter=value"),
        ("--gin_bindings=CorpusFlags.add=['-g", "Name.parameter=value"),
        ("--gin_bindings=CorpusFlags.add='-g'", "list of strings"),
        ("--gin_bindings=Collector.timeout='long'", "Collector.timeout"),
        ("--gin_bindings=Collector.timeout=%undefined", "undefined"),
    ],
)
def test_a_wrong_flag(evaluate, flag, message):
    status, out, err = evaluate(flag)
    assert (status, out) == (2, "") and message in err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.gin", "includes.gin"])
def test_a_gin_file_with_a_bom_and_crlf(tmp_path, encoding, name):
    text = "CorpusFlags.add = \\\n  ['-DA=é',\n  '-g']  # Two flags.\n"
    (tmp_path / "a.gin").write_text(text, encoding, newline="\r\n")
    (tmp_path / "includes.gin").write_text(f"include '{tmp_path / 'a.gin'}'")
    configuration.load([str(tmp_path / name)], [])
    assert list(configuration.corpus_flags().add) == ["-DA=é", "-g"]


def test_a_wrong_gin_file_is_named_with_the_line(tmp_path, evaluate):
    (tmp_path / "a.gin").write_text("Collector.timeout = 5\nCollector.patience = 5\n")
    status, _, err = evaluate("--gin_files", tmp_path / "a.gin")
    assert status == 2 and "a.gin" in err and "patience" in err and "line 2" in err


@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "found_out"])
def test_a_corpus_from_a_newer_llvm(tmp_path, corpus, evaluate, recorded):
    copy = shutil.copytree(corpus.path, tmp_path / "copy")
    if not recorded:
        description = {"modules": corpus.modules, "global_command_override": ["-Oz"]}
        (copy / "corpus_description.json").write_text(json.dumps(description))
    status, _, err = evaluate("--clang_path", support.find_clang(19).clang, data_path=copy)
    assert status == 2 and "newer" in err and "--clang_path" in err


def test_doctor_shows_the_place_and_size_of_the_cache(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILER_RL_CACHE", str(tmp_path))
    cache.cached("key", lambda: random.Random(0).randbytes(3 << 20))

    assert f"{tmp_path} (3 MiB, of at most" in cli("doctor")[1]
