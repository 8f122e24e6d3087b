"""Bodies that several modules share, which no single one of them can be rid of."""

import pytest

from compiler_rl.collect.collector import Request
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Play
from tests import support

BODY = "for (int k = 0; k < x; k++) { sink = sink * 7 + k; sink ^= sink >> 3; } return sink / x;"
FLAGS = ["-Oz", "-ffunction-sections", "-fno-asynchronous-unwind-tables", "-fno-exceptions"]
MAIN = "volatile int sink; int a(int), b(int); int main() { return a(sink) + b(sink); }"


@pytest.fixture
def program(tmp_path, clang):
    def make(first, second):
        """Modules a and b each make one call, of a template with this name."""
        for module, helper, constant in (("a", first, 3), ("b", second, 5)):
            (tmp_path / f"{module}.cpp").write_text(
                f"extern volatile int sink; inline int {helper}(int x) {{ {BODY} }}"
                f"int {module}(int x) {{ return {helper}(x) * {constant}; }}"
            )
        (tmp_path / "main.cpp").write_text(MAIN)
        link = ["-fuse-ld=lld", "-Wl,--gc-sections,--icf=all"]
        sources = sorted(tmp_path.glob("*.cpp"))
        return support.make_corpus(tmp_path / "corpus", clang, sources, FLAGS, link)

    return make


@pytest.mark.parametrize("helpers", [("same", "same"), ("one", "twin")], ids=["merged", "folded"])
def test_the_moves_of_all_modules_add_up_to_what_they_do_together(
    program, collector, helpers, always, never
):
    corpus, problem = program(*helpers), collector.problem
    reward, declining = problem.reward([corpus], collector), locate.load(never)
    plays = [Play(policy=declining, seed=seed, for_moves=True) for seed in range(2)]

    earned = 0
    for module in corpus.modules[:2]:
        result = collector.submit(Request(corpus, module, problem.explore(plays))).result()
        earned += reward.assign(result)[1].rewards.sum()

    score = problem.evaluate(corpus, locate.load(always), collector)
    assert score.default_bytes - score.policy_bytes < -20
    assert earned == pytest.approx(score.default_bytes - score.policy_bytes, abs=12)


def test_a_move_in_a_template_has_its_modules_share(tmp_path, clang, collector, never):
    shared = f"extern volatile int sink; inline int inner(int x) {{ {BODY} }}"
    shared += "inline int outer(int x) { return inner(x) + 1; }"
    for name in "ab":
        (tmp_path / f"{name}.cpp").write_text(f"{shared} int {name}(int x) {{ return outer(x); }}")
    (tmp_path / "main.cpp").write_text(MAIN)
    sources = sorted(tmp_path.glob("*.cpp"))
    corpus = support.make_corpus(tmp_path / "corpus", clang, sources, FLAGS, ["-fuse-ld=lld"])
    problem, declining = collector.problem, locate.load(never)
    plays = problem.explore([Play(policy=declining, seed=n, for_moves=True) for n in range(8)])

    result = collector.submit(Request(corpus, corpus.modules[0], plays)).result()
    _, moves = problem.reward([corpus], collector).assign(result)

    is_in_template = moves.observations["ir_caller_mergeable"].ravel().tolist()
    assert set(zip(is_in_template, moves.shares, strict=True)) == {(1, 0.5), (0, 1)}


@pytest.mark.parametrize(
    ("caller", "sections"),
    [
        ("int a(int x) { return own(x); }", "-fno-function-sections"),
        ("int a(int x) { return x; } int first = [](int x) { BODY }(sink);", "-ffunction-sections"),
    ],
    ids=["one section", "static initialiser"],
)
def test_a_callee_in_its_callers_section_is_not_free(
    tmp_path, clang, collector, never, caller, sections
):
    own = "extern volatile int sink; [[maybe_unused]] static int own(int x) { BODY }"
    (tmp_path / "a.cpp").write_text(f"{own} {caller}".replace("BODY", BODY))
    (tmp_path / "main.cpp").write_text(MAIN.replace("+ b(sink)", ""))
    sources, link = sorted(tmp_path.glob("*.cpp")), ["-fuse-ld=lld", "-Wl,--gc-sections"]
    corpus = support.make_corpus(tmp_path / "corpus", clang, sources, [*FLAGS, sections], link)
    plays = [Play(), Play(policy=locate.load(never))]

    result = collector.submit(Request(corpus, corpus.modules[0], plays)).result()
    usual, declining = collector.problem.reward([corpus], collector).assign(result)

    growth = result.rollouts[1].cost - result.rollouts[0].cost
    assert growth > 0 and declining.cost - usual.cost == pytest.approx(growth, abs=4)


def test_the_gains_of_a_programs_parts_add_up_to_its_own(program, collector, always):
    corpus, problem, policy = program("same", "same"), collector.problem, locate.load(always)
    parts = corpus.modules[:1], corpus.modules[1:]
    sizes = [sum(map(corpus.bitcode_bytes, part)) for part in parts]

    gains = [problem.gain_on_part(corpus, part, policy, collector) for part in parts]

    shares = [gain * size / sum(sizes) for gain, size in zip(gains, sizes, strict=True)]
    whole = problem.evaluate(corpus, policy, collector).gain
    assert whole < 0 and shares == pytest.approx([whole / 2] * 2, rel=0.3)
    assert sum(shares) == pytest.approx(whole)
