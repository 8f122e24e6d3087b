"""Vector features from end to end, with LLVM 22's IR2Vec embeddings."""

import json

import numpy as np
import pytest

from compiler_rl.collect.collector import Collector, Request
from compiler_rl.errors import InputError
from compiler_rl.llvm import ir2vec
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import support
from tests.export import routes

DIMENSION = 7
ENTRIES = {
    "Opcodes": ("Ret", "Br", "Add", "Mul", "Load", "Store", "GetElementPtr", "ICmp", "PHI", "Call"),
    "Types": ("VoidTy", "FloatTy", "IntegerTy", "PointerTy"),
    "Arguments": ("Function", "Pointer", "Constant", "Variable"),
}


def write_vocabulary(path, seed=0):
    random = np.random.default_rng(seed)
    sections = {
        section: {name: random.normal(size=DIMENSION).tolist() for name in names}
        for section, names in ENTRIES.items()
    }
    path.write_text(json.dumps(sections))
    return path


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_embeddings_train_and_export(cli, tmp_path, clang, corpus, collector, default_episodes):
    vocabulary = write_vocabulary(tmp_path / "vocabulary.json")
    run, exported = tmp_path / "run", tmp_path / "export"
    scalars = [spec.name for spec in default_episodes[0].specs]
    status, _, err = cli(
        "train_locally", "--data_path", corpus.path, "--root_dir", run,
        "--num_iterations=1", "--num_workers=1",
        f"--gin_bindings=Inlining.ir2vec_vocabulary='{vocabulary}'",
        f"--gin_bindings=Features.exclude={scalars}",
    )  # fmt: skip
    assert status == 0, err
    named = ir2vec.read(vocabulary)
    vocabulary.unlink()  # From here on, only the policy has it.
    assert cli("export_policy", "--policy_path", run, "--output_path", exported)[0] == 0

    policy = locate.load(exported)
    play = Play(policy=policy, keep_object=True)
    (rollout,) = collector.submit(Request(corpus, "hull.cpp", [play])).result().rollouts

    (episode,) = rollout.episodes
    inputs = {spec.name: spec.shape for spec in policy.normaliser.layout.specs}
    assert inputs == {"callee_embedding": (DIMENSION,), "caller_embedding": (DIMENSION,)}
    assert set(episode.actions) == {0, 1}
    for route in (routes.run_saved_model, routes.run_tflite):
        found = route(exported, policy.action.name, episode.observations)
        assert np.array_equal(found, episode.actions)
    assert routes.launch(exported, clang, tmp_path / "hull.o") == support.unmarked(rollout.object)
    assert ir2vec.read(exported / ir2vec.FILE_NAME) == named


def test_cached_episodes_follow_the_vocabularys_content(tmp_path, corpus, collector):
    def embeddings(seed):
        problem = Inlining(ir2vec_vocabulary=str(write_vocabulary(tmp_path / "same.json", seed)))
        pending = Collector(problem, collector.executor).submit(
            Request(corpus, "hull.cpp", [Play()])
        )
        return pending.result().rollouts[0].episodes[0].observations["callee_embedding"]

    assert not np.allclose(embeddings(1), embeddings(2))


def test_a_policy_is_not_run_under_another_vocabulary(tmp_path):
    own, other = (ir2vec.read(write_vocabulary(tmp_path / "v.json", seed)) for seed in (0, 1))

    assert ir2vec.choose(None, own.as_metadata()) == ir2vec.choose(own, {}) == own
    with pytest.raises(InputError, match="another IR2Vec vocabulary"):
        ir2vec.choose(other, own.as_metadata())


def test_llvm_19_is_refused(tmp_path):
    problem = Inlining(ir2vec_vocabulary=str(write_vocabulary(tmp_path / "v.json")))

    with pytest.raises(InputError, match="Use LLVM 22"):
        problem.check(support.find_clang(19), [])


@pytest.mark.parametrize("types", [None, {}, {"VoidTy": [1.0]}, {"VoidTy": ["x"] * DIMENSION}])
def test_a_bad_vocabulary_is_named(tmp_path, types):
    path = write_vocabulary(tmp_path / "v.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"Types": types}))

    with pytest.raises(InputError, match=f"{path} is not an IR2Vec vocabulary"):
        ir2vec.read(path)
