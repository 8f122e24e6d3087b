"""A training log gives arrays of its header's shapes, or an error that names the file."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from compiler_rl.errors import InputError
from compiler_rl.llvm import log

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
SHAPES = st.sampled_from([[1], [], [1, 1], [2], [0], [1] * 16, [1] * 64])
NAMES = st.sampled_from(["a", "b", "\0", "\ud800"])
SPECS = st.builds(dict, name=NAMES, type=st.just("int8_t"), shape=SHAPES)
RECORDS = st.sampled_from(
    [b'{"observation":0}\n\1\n', b'{"outcome":0}\n\1\n', b'{"context":"f"}\n', b"\n", b"{"]
)
BYTE = {"name": "a", "type": "int8_t", "shape": [1]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log"


@seeded
@given(st.lists(SPECS, max_size=2), SPECS, st.lists(RECORDS, max_size=3))
@example([BYTE], BYTE, [b'{"outcome":0}\n\1\n'])
def test_any_log_is_read_or_refused_by_name(path, features, score, records):
    header = json.dumps({"features": features, "score": score}).encode()
    path.write_bytes(b"".join([header, b'\n{"observation":0}\n\1\n', *records]))
    try:
        contexts = list(log.read(path))
    except InputError as error:
        assert f"{path} is damaged" in str(error)
        return
    assert contexts
    for context in contexts:
        assert context.outcomes.shape[1:] == tuple(score["shape"])
        for spec in features:
            values = context.observations[spec["name"]]
            assert values.shape[1:] == tuple(spec["shape"]) and (values == 1).all()
