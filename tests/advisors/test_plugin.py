"""What the plugin decides, in real compiles and links."""

import collections
import dataclasses
import re
import struct
import subprocess

import numpy as np
import pytest

from compiler_rl.advisors.channel.fifo import INLINER, Channel
from compiler_rl.policy import file
from compiler_rl.policy.earlier import tuned
from tests import support
from tests.plugin_support import NO_INLINING, PRETRAINED, SHAPES, Build

HULL = SHAPES[1]

# LLVM's ML advisor declines the calls of `down` and `count` to themselves without asking.
RECURSIVE = """
int sink(int);
static inline __attribute__((always_inline)) int forced(int x) { return sink(x) + sink(x); }
__attribute__((noinline)) int never(int x) { return x + 1; }
static int down(int x) { return x > 0 ? sink(down(x - 1)) : 0; }
static int even(int x);
static int odd(int x) { return x ? even(x - 1) + 1 : 0; }
static int even(int x) { return x ? sink(odd(x - 1)) : 1; }
static int twice(int x) { return sink(x) + sink(x + 1); }
int count(int x, int last) { return last ? x : sink(count(x, 1)); }
int all(int x) { return forced(x) + never(x) + down(x) + even(x) + twice(x) * twice(x + 3); }
"""

VIRTUAL = """
extern "C" int printf(const char *, ...);
struct Shape { virtual int area() const = 0; virtual int sides() const { return 4; } };
struct Square : Shape { int side = 3; int area() const override { return side * side; } };
struct Strip : Shape { int length = 7; int area() const override { return 2 * length; } };
struct Other { virtual int first() const { return -1; } virtual int second() const { return -2; } };
Square square; Strip strip; Other other;
Shape *volatile shapes[] = {&square, &strip, reinterpret_cast<Shape *>(&other)};
static int measure(int index) { return shapes[index]->area() * 10 + shapes[index]->sides(); }
int main(int count, char **) { printf("%d %d\\n", measure(0), measure(count)); }
"""


@pytest.fixture(scope="module")
def network():
    return file.decode(PRETRAINED.read_bytes(), PRETRAINED)


@pytest.fixture(scope="module")
def bitcode(each_clang, tmp_path_factory):
    """The objects of the shapes program for each kind of LTO, with all inlining left to do."""
    builds = {kind: Build(each_clang, tmp_path_factory.mktemp(kind)) for kind in ("full", "thin")}
    return {
        kind: [build.compile(source, f"-flto={kind}", *NO_INLINING) for source in SHAPES]
        for kind, build in builds.items()
    }


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def output_of(program):
    return subprocess.run([program], capture_output=True, check=True, timeout=60).stdout


def observations(stream):
    size = stream.header.observation_bytes
    return [stream.observations[at : at + size] for at in range(0, len(stream.observations), size)]


def numpy_answers(network, stream):
    actor = network.actor(stream.header)
    return [bool(actor.act(observation)) for observation in observations(stream)]


def tune(streams, network, path):
    """Stores the answers in `streams` as a tuned policy."""
    decisions = {}
    for stream in streams:
        chain = tuned.Chain(stream.header)
        for observation, decision in zip(observations(stream), stream.decisions, strict=True):
            decisions[chain.key(observation)] = decision.answer
    path.write_bytes(support.first_result(decisions, network))
    return path


def table_of(decisions):
    digits = collections.defaultdict(str)
    for decision in decisions:
        digits[decision.caller, decision.callee] += str(int(decision.answer))
    return {"decisions": [[*names, answers] for names, answers in digits.items()]}


def test_a_program_gets_the_bytes_that_numpy_gives_on_the_channel(each_clang, network, tmp_path):
    build = Build(each_clang, tmp_path, {"policy": PRETRAINED})
    asked = []
    for source in (*SHAPES, write(tmp_path, "recursive.c", RECURSIVE)):
        with Channel([INLINER], tmp_path) as channel:
            command = [each_clang.clang, "-Oz", "-c", source, "-o", tmp_path / "channel.o"]
            channel.start([*map(str, command), *channel.mllvm_flags()], timeout=120)
            for query in channel:
                answer = network.actor(query.header).act(query.observation)
                asked.append((query.observation, bool(answer)))
                query.answer(answer)
        assert build.compile(source).read_bytes() == (tmp_path / "channel.o").read_bytes()
    assert [each for stream in build.streams() for each in observations(stream)] == [
        observation for observation, _ in asked
    ]
    assert [each.answer for each in build.decisions()] == [answer for _, answer in asked]
    assert {answer for _, answer in asked} == {False, True}


@pytest.mark.parametrize("kind", ["full", "thin"])
def test_a_link_decides_as_numpy_and_runs(each_clang, bitcode, network, tmp_path, kind):
    build = Build(each_clang, tmp_path, {"policy": PRETRAINED})
    program = build.link(bitcode[kind], f"-flto={kind}")
    plain = Build(each_clang, tmp_path).link(bitcode[kind], f"-flto={kind}")
    assert program.read_bytes() != plain.read_bytes()
    assert output_of(program) == output_of(plain)
    deciding = [stream for stream in build.streams() if stream.decisions]
    assert len(deciding) == (1 if kind == "full" else len(SHAPES))
    for stream in deciding:
        assert [each.wish for each in stream.decisions] == numpy_answers(network, stream)
    replayed = Build(each_clang, tmp_path, {"table": {}}).link(bitcode[kind], f"-flto={kind}")
    assert replayed.read_bytes() == plain.read_bytes()


def test_thinlto_gives_the_same_with_any_number_of_jobs(each_clang, bitcode, tmp_path):
    results = []
    for jobs in (1, 4):
        build = Build(each_clang, tmp_path, {"policy": PRETRAINED, "seed": 3})
        program = build.link(bitcode["thin"], "-flto=thin", f"-Wl,--thinlto-jobs={jobs}")
        results.append((program.read_bytes(), [each for each in build.streams() if each.decisions]))
    assert len(results[0][1]) == len(SHAPES)
    assert results[0] == results[1]


def test_full_lto_keeps_cfi_and_whole_program_vtables(each_clang, tmp_path):
    flags = ["-flto", "-fwhole-program-vtables", "-fvisibility=hidden", "-fno-rtti"]
    flags += ["-fsanitize=cfi-vcall", "-fno-sanitize-ignorelist"]
    plain = Build(each_clang, tmp_path)
    objects = [plain.compile(write(tmp_path, "virtual.cpp", VIRTUAL), *flags)]
    replayed = Build(each_clang, tmp_path, {}).link(objects, *flags)
    assert replayed.read_bytes() == plain.link(objects, *flags).read_bytes()

    build = Build(each_clang, tmp_path, {"table": {"by_callee": {"_ZL7measurei": True}}})
    program = build.link(objects, *flags)
    assert [each.callee for each in build.decisions() if each.inlined].count("_ZL7measurei") == 2
    assert output_of(program) == b"94 144\n"
    bad_cast = subprocess.run([program, "other"], capture_output=True, cwd=tmp_path, timeout=60)
    assert bad_cast.returncode < 0


@pytest.mark.parametrize("level", ["-Oz", "-Os"])
def test_replaying_the_default_is_plain_clang(each_clang, network, tmp_path, level):
    for source in (HULL, write(tmp_path, "recursive.c", RECURSIVE)):
        plain = Build(each_clang, tmp_path).compile(source, level).read_bytes()
        watched = Build(each_clang, tmp_path, {})
        assert watched.compile(source, level).read_bytes() == plain
        stored = tune(watched.streams(), network, tmp_path / "tuned.npz")
        listed = {"policy": PRETRAINED, "table": table_of(watched.decisions())}
        for settings in (listed, {"policy": stored, "strict": True}):
            replay = Build(each_clang, tmp_path, settings)
            assert replay.compile(source, level).read_bytes() == plain


def test_code_that_is_compiled_for_speed_is_left_alone(clang, tmp_path):
    build = Build(clang, tmp_path, {"policy": PRETRAINED})
    plain = Build(clang, tmp_path).compile(HULL, "-O2")
    assert build.compile(HULL, "-O2").read_bytes() == plain.read_bytes()
    assert build.decisions() == []


@pytest.mark.parametrize("flag", ["-save-temps", "-fembed-bitcode", "-fno-integrated-cc1"])
def test_a_compile_in_several_steps_is_advised_once(each_clang, tmp_path, flag):
    source = write(tmp_path, "recursive.c", RECURSIVE)
    whole, split = (Build(each_clang, tmp_path, {"policy": PRETRAINED}) for _ in range(2))
    whole.compile(source)
    split.compile(source, flag)
    assert split.decisions() == whole.decisions() != []


def test_changed_source_goes_to_the_network_unless_strict(clang, network, tmp_path):
    watched = Build(clang, tmp_path, {})
    watched.compile(SHAPES[0])
    policy = tune(watched.streams(), network, tmp_path / "tuned.npz")
    build = Build(clang, tmp_path, {"policy": policy})
    build.compile(HULL)
    (stream,) = build.streams()
    assert stream.fallbacks > 0
    answers = [each.answer for each in stream.decisions]
    assert answers[-stream.fallbacks :] == numpy_answers(network, stream)[-stream.fallbacks :]

    build = Build(clang, tmp_path, {"policy": policy, "records": None})
    note = build.run("-Oz", *build.compile_flags, "-c", HULL)
    assert f"the network made {stream.fallbacks} of the decisions" in note
    build = Build(clang, tmp_path, {"policy": policy, "strict": True})
    assert f"{HULL} has changed" in build.run("-Oz", *build.compile_flags, "-c", HULL, status=1)


def test_samples_follow_the_seed_and_the_networks_odds(clang, network, tmp_path):
    *hidden, last = network.layers
    odds = dataclasses.replace(last, kernel=last.kernel / 100, bias=np.float32([0, 1.5]))
    policy = dataclasses.replace(network, layers=(*hidden, odds))
    file.save(policy, tmp_path / "policy.npz")
    streams = []
    for seed in (1, 1, 2):
        build = Build(clang, tmp_path, {"policy": tmp_path / "policy.npz", "seed": seed})
        build.compile(HULL)
        streams += build.streams()
    assert streams[0] == streams[1]
    assert streams[0].decisions != streams[2].decisions

    actor = policy.actor(streams[0].header, seed=0)
    for observation in observations(streams[0]) + observations(streams[2]):
        actor.act(observation)
    logits = np.frombuffer(streams[0].outputs + streams[2].outputs, np.float32).reshape(-1, 2)
    np.testing.assert_allclose(logits, *actor.policy_info().values(), atol=1e-5)
    chances = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
    yeses = sum(each.wish for each in streams[0].decisions + streams[2].decisions)
    assert abs(yeses - chances.sum()) < 4 * np.sqrt((chances * (1 - chances)).sum())


def test_answers_come_alike_from_a_fifo_and_from_a_file(each_clang, bitcode, tmp_path):
    random, answers = np.random.default_rng(0), []
    asking = Build(each_clang, tmp_path, {"ask": INLINER.name})
    linker = f"--ld-path={each_clang.tool('ld.lld')}"
    flags = ["-flto=thin", "-Wl,--thinlto-jobs=1"]
    command = [each_clang.clang, "-Oz", linker, *flags, *asking.link_flags, *bitcode["thin"]]
    with Channel([INLINER], asking.folder) as channel:
        channel.start([*map(str, command), "-o", str(tmp_path / "asked")], timeout=120)
        for query in channel:
            answers.append(int(random.integers(2)))
            query.answer(answers[-1])
    assert [each.answer for each in asking.decisions()] == answers

    replay = Build(each_clang, tmp_path, {"ask": INLINER.name})
    replies = replay.folder / "inliner.in"
    replies.write_bytes(struct.pack(f"<{len(answers)}q", *answers))
    assert replay.link(bitcode["thin"], *flags).read_bytes() == (tmp_path / "asked").read_bytes()
    replies.write_bytes(b"\0" * 12)
    assert str(replies) in replay.run("-Oz", *replay.compile_flags, "-c", HULL, status=1)


def remarks(build, source):
    flags = ("-Rpass=inline", "-Rpass-missed=inline", "-Rpass-analysis=inline")
    text = build.run("-Oz", *flags, *build.compile_flags, "-c", source, "-o", "remarked.o")
    return re.findall(r"(?m)^.*remark: .*", text)


def test_remarks_say_what_the_policy_did(each_clang, tmp_path):
    source = write(tmp_path, "recursive.c", RECURSIVE)
    plain = remarks(Build(each_clang, tmp_path), source)
    assert remarks(Build(each_clang, tmp_path, {}), source) == plain

    table = {"decisions": [["all", "twice", "10"]]}
    build = Build(each_clang, tmp_path, {"table": table, "defaults": True})
    said = remarks(build, source)
    yes, no, *_ = (each for each in said if "'twice'" in each)
    assert re.search(r"recursive.c:11:\d+: remark: 'twice' inlined into 'all' by the policy", yes)
    assert "'twice' not inlined into 'all' by the policy [-Rpass-missed=inline]" in no
    unasked = [each for each in plain if re.search("remark: '(forced|never)'", each)]
    assert len(unasked) >= 2
    assert set(unasked) <= set(said)
    assert not any("inline-ml" in each for each in said)
    assert (build.folder / "remarked.o").read_bytes() == build.compile(source).read_bytes()


def test_remarks_explain_guarded_and_unasked_calls(each_clang, tmp_path):
    source = write(tmp_path, "recursive.c", RECURSIVE)
    build = Build(each_clang, tmp_path, {"policy": PRETRAINED, "exclude": ["twice"]})
    said = "\n".join(remarks(build, source))
    assert "'twice' not inlined into 'all' by the guard" in said
    assert "'never' not inlined into 'all' because it should never be inlined" in said
    assert "'count' not inlined into 'count' because LLVM does not ask a policy" in said
    assert (build.folder / "remarked.o").read_bytes() == build.compile(source).read_bytes()
