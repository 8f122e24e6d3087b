import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header, TensorSpec
from compiler_rl.policy.normaliser import LOG_LIMIT, Layout, Normaliser

X = TensorSpec("x", "float")


def fit(values, **options):
    return Normaliser.fit(Layout((X,)), {"x": np.array(values, np.float32)}, **options)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.data(), st.booleans())
def test_the_fast_reader_equals_arrange(data, masked):
    types = st.sampled_from(["int64_t", "int64_t", "double", "float", "int32_t", "uint8_t"])
    shapes = st.sampled_from([(1,), (1, 3)] if masked else [(1,), (3,), (2, 2)])
    offered = [TensorSpec(name, data.draw(types), data.draw(shapes)) for name in "abcd"]
    wanted = data.draw(st.lists(st.sampled_from(offered), min_size=1, unique=True))
    mask = TensorSpec("mask", "int64_t", (1, 3)) if masked else None
    header = Header(tuple(data.draw(st.permutations([*offered, mask] if mask else offered))))
    record = np.zeros(1, tensors.record_type(header.features))
    for number, spec in enumerate(header.features):
        record[spec.name] = 10 * number + np.arange(spec.size).reshape(spec.shape)

    layout = Layout(tuple(wanted), mask)
    np.testing.assert_array_equal(layout.reader(header)(record.tobytes()), layout.arrange(record))


def test_each_channel_is_ranked_among_its_own_values():
    features = {"v": np.stack([np.arange(1000.0), -1e6 * np.arange(1000.0)], axis=1)}
    inputs = Normaliser.fit(Layout((TensorSpec("v", "float", (2,)),)), features)(features)

    assert inputs.shape == (1000, 4) and inputs.dtype == np.float32
    np.testing.assert_allclose(inputs[:, 0], np.linspace(-1, 1, 1000), atol=0.02)
    np.testing.assert_allclose(inputs[:, 1], np.linspace(1, -1, 1000), atol=0.02)
    assert abs(inputs[:, 2].mean()) < 0.01 and abs(inputs[:, 2].std() - 1) < 0.02


def test_a_value_too_rare_for_a_quantile_is_still_told_apart():
    rare, rarer = fit([0] * 1000 + [1, 2])({"x": np.array([1, 2])})
    assert rare[0] == rarer[0] and rare[1] < rarer[1]


def test_a_feature_that_never_varied_is_silent():
    inputs = fit([5, 5, 5])({"x": np.array([5, -7, 1e9, np.inf])})
    assert (inputs == inputs[0]).all()


@pytest.mark.filterwarnings("error")
def test_nan_is_zero_and_infinity_is_large():
    values = np.array([np.nan, 0, np.inf, -np.inf, 1, 2, 3], np.float32)
    inputs = fit(values)({"x": values})
    assert (np.abs(inputs) <= LOG_LIMIT).all()
    assert (inputs[0] == inputs[1]).all()
    assert (inputs[3] < inputs[1]).all() and (inputs[2] > inputs[6]).all()
    assert np.isnan(values[0])


def test_buckets_take_the_place_of_the_samples_quantiles():
    normaliser = fit([1, 2, 3], buckets={"x": list(range(101))})
    assert normaliser({"x": np.array([50])})[0, 0] == pytest.approx(0, abs=0.03)


def test_with_a_mask_only_allowed_columns_are_fitted():
    columns, mask = TensorSpec("c", "float", (1, 3)), TensorSpec("mask", "int64_t", (1, 3))
    features = {
        "c": np.array([[1, 2, 1e9], [2, 1e9, 1]]),
        "x": np.array([7, 8]),
        "mask": np.array([[1, 1, 0], [1, 0, 1]]),
    }
    normaliser = Normaliser.fit(Layout((columns, X), mask), features)
    inputs = normaliser(features)

    assert normaliser.knots[0].max() == 2
    assert inputs.shape == (2, *normaliser.shape) == (2, 3, 5)
    np.testing.assert_array_equal(inputs[..., -1], features["mask"])
    assert inputs[0, 0, 0] == inputs[1, 2, 0] < inputs[0, 1, 0]
    assert (inputs[:, :, 1] == inputs[:, :1, 1]).all()
