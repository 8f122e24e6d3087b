import dataclasses

import numpy as np
import pytest

from compiler_rl.errors import Error, InputError
from compiler_rl.policy import file, locate
from compiler_rl.policy.portable import Exploration
from compiler_rl.storage import archive

KIND = "compiler-rl policy"


def test_round_trip(tmp_path, policy, default_episodes):
    policy = dataclasses.replace(policy, exploration=Exploration(0.1), metadata={"triple": "é"})
    file.save(policy, tmp_path / file.FILE_NAME)
    loaded = locate.load(tmp_path, "inlining")

    observations = default_episodes[0].observations
    outputs = [each.outputs(each.normaliser(observations)) for each in (policy, loaded)]
    np.testing.assert_array_equal(*outputs)
    assert (loaded.exploration, loaded.metadata) == (policy.exploration, policy.metadata)
    assert file.encode(loaded) == file.encode(policy)


def test_damage_never_gives_another_policy(policy):
    data, random = file.encode(policy), np.random.default_rng(0)
    # The zip's directory, at the end, is the part that no checksum covers.
    places = [*random.integers(len(data), size=100), *range(len(data) - 500, len(data))]
    refused = 0
    for place in places:
        damaged = bytearray(data)
        damaged[place] ^= 1 << random.integers(8)
        try:
            assert file.encode(file.decode(bytes(damaged), "p.npz")) == data
        except InputError as error:
            refused += str(error).startswith("p.npz")
    assert refused > 100
    for length in (0, 10, len(data) // 2, len(data) - 1):
        with pytest.raises(InputError, match="damaged"):
            file.decode(data[:length], "p.npz")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("head", "gaussian"),
        ("head", "unknown"),
        ("layers", []),
        ("layers", [{"activation": "gelu"}] * 2),
        ("features", []),
        ("constants", [1.0]),
        ("action", {"name": "a", "choices": 3}),
        ("bias1", np.full(2, np.nan)),
        ("kernel0", np.zeros((3, 16))),
        ("knots", np.zeros(3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_whole_file_with_parts_that_do_not_fit(policy, name, value):
    meta, arrays = archive.unpack(file.encode(policy), "", KIND, 1)
    (arrays if name in arrays else meta)[name] = value
    with pytest.raises(InputError, match=r"p\.npz is a damaged policy"):
        file.decode(archive.pack(KIND, 1, meta, arrays), "p.npz")


def test_weights_that_are_not_finite_are_not_saved(tmp_path, policy):
    weights = policy.weights()
    weights[5] = np.nan
    with pytest.raises(Error, match="not finite"):
        file.save(policy.with_weights(weights), tmp_path / "policy.npz")
    assert not list(tmp_path.iterdir())


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.npz").open("wb") as huge:
        huge.truncate(file.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        locate.load(tmp_path / "huge.npz")


def test_what_a_policy_path_can_name(tmp_path, policy_path):
    assert locate.load("default") is None
    with pytest.raises(InputError, match="holds no policy"):
        locate.load(tmp_path)
    with pytest.raises(InputError, match="--problem inlining"):
        locate.load(policy_path, "regalloc_eviction")
    with pytest.raises(InputError, match="not a network"):
        locate.load_network("default")
