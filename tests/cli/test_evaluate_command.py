import json
import shutil
import subprocess

from compiler_rl.advisors.channel.fifo import INLINER, Channel
from tests import support

PLAIN_LINK = ("-e", "0", "--unresolved-symbols=ignore-all", "--allow-multiple-definition")


def build_from_source(folder, clang, policy):
    """The linked size and the object sum as llvm-size gives them, without any corpus."""
    folder.mkdir()
    for source in sorted(support.SHAPES.glob("*.cpp")):
        with Channel([INLINER], folder) as channel:
            advice = channel.mllvm_flags() if policy else []
            command = [clang.clang, *support.SIZE_FLAGS, "-c", source, *advice]
            channel.start(command, timeout=120, cwd=folder)
            for query in channel:
                query.answer(policy.actor(query.header).act(query.observation))
    objects = sorted(folder.glob("*.o"))
    subprocess.run([clang.tool("ld.lld"), *PLAIN_LINK, *objects], cwd=folder, check=True)
    command = [clang.tool("llvm-size"), "a.out", *objects]
    rows = subprocess.check_output(command, cwd=folder, text=True).splitlines()[1:]
    linked, *sizes = (int(row.split()[0]) for row in rows)
    return linked, sum(sizes)


def test_the_figures_are_llvm_sizes_of_a_real_link(
    cli, tmp_path, corpus, clang, policy, policy_path
):
    flags = ("--policy_path", policy_path, "--json", tmp_path / "result.json")
    status, out, _ = cli("evaluate", "--data_path", corpus.path, *flags)

    assert status == 0
    (program,) = json.loads((tmp_path / "result.json").read_text())["programs"]
    default = build_from_source(tmp_path / "default", clang, None)
    advised = build_from_source(tmp_path / "advised", clang, policy)
    assert default != advised
    assert (program["default_bytes"], program["default_object_bytes"]) == default
    assert (program["policy_bytes"], program["policy_object_bytes"]) == advised
    assert (program["name"], program["failed_modules"]) == ("shapes", [])
    assert f"{advised[0]:,}" in out and f"{1 - advised[0] / default[0]:.2%}" in out


def test_each_corpus_is_a_program_and_a_damaged_module_is_skipped(cli, tmp_path, corpus):
    damaged = shutil.copytree(corpus.path, tmp_path / "damaged")
    (damaged / "hull.cpp.bc").write_bytes((damaged / "hull.cpp.bc").read_bytes()[:100])
    (damaged / "walk.cpp.cmd").unlink()
    corpora = ("--data_path", corpus.path, "--data_path", damaged)
    result = tmp_path / "result.json"
    status, _, err = cli("evaluate", *corpora, "--policy_path=default", "--json", result)

    assert status == 0 and "damaged/hull.cpp failed" in err and "walk.cpp.cmd" in err
    whole, part = json.loads(result.read_text())["programs"]
    assert (whole["failed_modules"], part["failed_modules"]) == ([], ["hull.cpp", "walk.cpp"])
    assert whole["gain"] == part["gain"] == 0


def test_json_replaces_only_an_earlier_evaluation(cli, tmp_path, corpus):
    flags = ("evaluate", "--data_path", corpus.path, "--policy_path=default", "--json")
    assert cli(*flags, tmp_path / "ours.json")[0] == cli(*flags, tmp_path / "ours.json")[0] == 0

    (tmp_path / "theirs.json").write_text("{}")
    assert cli(*flags, tmp_path / "theirs.json")[0] == 2
    assert (tmp_path / "theirs.json").read_text() == "{}"


def test_a_part_of_a_program_links_though_its_hidden_symbols_are_elsewhere(cli, tmp_path, clang):
    source = tmp_path / "a.c"
    source.write_text('[[gnu::visibility("hidden")]] int h(void); int f(void) { return h(); }')
    part = support.make_corpus(tmp_path / "part", clang, [source])

    status, out, err = cli("evaluate", "--data_path", part.path, "--policy_path", "pretrained")

    assert status == 0, err
    assert "0.00%" in out


def test_the_frame_of_a_callee_that_is_no_longer_inlined_is_listed(cli, tmp_path, clang, never):
    (tmp_path / "a.c").write_text(
        "void use(char *);\n"
        "static void fill(void) { char buffer[400]; use(buffer); }\n"
        "void entry(void) { fill(); use(0); }\n"
    )
    corpus = support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"])

    flags = ("--policy_path", never, "--json", tmp_path / "result.json")
    status, out, _ = cli("evaluate", "--data_path", corpus.path, *flags)

    assert status == 0 and "corpus: fill" in out.partition("new stack frames")[2]
    (program,) = json.loads((tmp_path / "result.json").read_text())["programs"]
    (frame,) = program["new_stack_frames"]
    assert frame["name"] == "fill" and 400 <= frame["policy_bytes"] <= 432
