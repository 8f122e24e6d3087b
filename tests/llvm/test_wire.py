import contextlib
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.llvm import wire
from compiler_rl.llvm.wire import Decoder, Header, Record, TensorSpec, WireError

seeded = settings(derandomize=True, max_examples=50, deadline=None, database=None)
SCORE = TensorSpec("reward", "float")
SPECS = st.builds(
    TensorSpec,
    st.text(min_size=1, max_size=5),
    st.sampled_from(sorted(wire.TYPE_CODES)),
    st.lists(st.integers(1, 3), min_size=1, max_size=2).map(tuple),
)
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from([0.5, True, "a", "", "float"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "type", "shape"]), inner)
    ),
    max_leaves=8,
)


def line(**value):
    return json.dumps(value).encode() + b"\n"


def header_line(*features, **more):
    return line(features=[spec.as_json() for spec in features], **more)


@st.composite
def logs(draw):
    """The bytes of a log with one or two headers, and the records in it."""
    data, records = b"", []
    for stream in range(draw(st.integers(1, 2))):
        features = draw(st.lists(SPECS, min_size=1, max_size=3, unique_by=lambda spec: spec.name))
        header, context = Header(tuple(features), score=SCORE), ""
        data += header_line(*features, score=SCORE.as_json())
        for kind in draw(st.lists(st.sampled_from(["context", "observation", "outcome"]))):
            if kind == "context":
                context = draw(st.text(max_size=5))
                data += line(context=context)
                continue
            size = SCORE.nbytes if kind == "outcome" else header.observation_bytes
            # Tensors hold any bytes, also newlines and what looks like a header.
            pattern = draw(st.sampled_from([b"\n", b'{"outcome"']) | st.binary(min_size=1))
            payload = (pattern * size)[:size]
            data += line(**{kind: len(records)}) + payload + b"\n"
            records.append(Record(header, stream, context, kind == "outcome", payload))
    return data, records


def decode(*pieces):
    decoder = Decoder()
    records = [record for piece in pieces for record in decoder.feed(piece)]
    decoder.finish()
    return records


@seeded
@given(logs(), st.lists(st.integers(0, 1000)))
def test_records_do_not_depend_on_how_the_bytes_arrive(log, cuts):
    data, records = log
    edges = [0, *sorted(cut % len(data) for cut in cuts), len(data)]
    assert decode(*(data[start:end] for start, end in itertools.pairwise(edges))) == records
    assert decode(*(bytes([byte]) for byte in data)) == records


@seeded
@given(logs(), st.integers(0, 10_000))
def test_a_cut_log_gives_its_first_records_and_no_others(log, cut):
    data, records = log
    decoder, kept = Decoder(), data[: cut % len(data)]
    found = list(decoder.feed(kept))
    assert found == records[: len(found)]
    if kept and not kept.endswith(b"\n"):
        with pytest.raises(WireError, match="middle of a record"):
            decoder.finish()


@seeded
@given(logs(), st.integers(0, 10_000), st.integers(0, 3), st.binary(max_size=3))
def test_damage_gives_a_wire_error_or_whole_records(log, place, removed, inserted):
    data, _ = log
    place %= len(data)
    with contextlib.suppress(WireError):
        for record in decode(data[:place] + inserted + data[place + removed :]):
            header = record.header
            size = header.score.nbytes if record.is_outcome else header.observation_bytes
            assert len(record.data) == size


@seeded
@given(JSON, JSON)
def test_any_header_is_refused_or_usable(features, advice):
    decoder = Decoder()
    with contextlib.suppress(WireError):
        list(decoder.feed(line(features=features, advice=advice)))
        assert decoder.header.advice.nbytes > 0


LARGEST = [TensorSpec(name, "int8_t", (wire.MAX_TENSOR_BYTES,)) for name in "abcde"]
REFUSED = {
    "tensor a is over the limit": header_line(TensorSpec("a", "float", (1 << 40, 1 << 40))),
    "observation is over the limit": header_line(*LARGEST),
    "header line is over the limit": b" " * wire.MAX_HEADER_BYTES,
    "not a tensor spec": header_line(TensorSpec("a", "float", (-1,))),
    "names a feature twice": header_line(SCORE, SCORE),
    "before any header": line(observation=0),
    "without a score": header_line(SCORE) + line(outcome=0),
    "not as long as the header says": header_line(SCORE) + line(observation=0) + b"12345\n",
    "unexpected line": b"[" * 100_000 + b"\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal_comes_before_the_stream_ends(message):
    with pytest.raises(WireError, match=message):
        list(Decoder().feed(REFUSED[message]))


def test_the_limits_themselves_are_allowed():
    assert decode(header_line(*LARGEST[:4])) == []
