"""LTO links through the launcher and in a corpus."""

import json

import pytest

from compiler_rl.advisors.channel import full_lto
from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.corpus import link_command
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining, image
from tests import support
from tests.support import Script

CC = "compiler-rl-cc"
IGNORED = {"plugin": "does not run the inliner", "channel": "never consulted the policy"}
NAMES = ("gaps", "hull", "main", "walk")
OBJECTS = [f"{name}.o" for name in NAMES]


def compile_all(sh, clang, *flags):
    """Builds the objects, and writes their compile_commands.json."""
    lines = {f"{name}.cpp": [str(clang.clang), *flags, "-c", f"{name}.cpp"] for name in NAMES}
    for line in lines.values():
        sh(*line)
    entries = [{"directory": ".", "file": name, "arguments": line} for name, line in lines.items()]
    (sh.folder / "compile_commands.json").write_text(json.dumps(entries))


def extract(cli, sh, link_command):
    folder = sh.folder / "corpus"
    return cli(
        "extract_corpus", "--compile_commands", sh.folder, "--output_path", folder,
        "--link_command", link_command,
    )  # fmt: skip


def loaded(code):
    """The sections that a program runs from. Its build id is a hash of the others too."""
    file = Elf(code)
    kept = (each for each in file.sections if each.flags & elf.ALLOC and each.type != elf.NOBITS)
    return {each.name: file.content(each) for each in kept if "build-id" not in each.name}


@pytest.mark.parametrize("kind", ["full", "thin"])
def test_replaying_the_default_gives_the_plain_link(sh, cli, each_clang, route, kind):
    compile_all(sh, each_clang, "-Oz", f"-flto={kind}")
    link = f"{each_clang.clang} -fuse-ld=lld {' '.join(OBJECTS)} -o shapes"
    sh(*link.split())
    assert "Relinking reproduces" in extract(cli, sh, link)[2]
    corpus = open_corpus(sh.folder / "corpus")

    with LocalExecutor(each_clang, 1) as executor:

        def play(**how):
            request = Request(corpus, corpus.link_stage, [Play(keep_object=True, **how)])
            result = Collector(Inlining(), executor).submit(request).result()
            assert not result.failure
            return result.rollouts[0]

        plain, default = play(record=False), play()
        actions = default.episodes[0].actions

        assert play(policy=Script(actions.tolist())).object == plain.object
        assert play(policy=Script((1 - actions).tolist())).object != plain.object
    # ThinLTO names symbols by a hash of the bitcode, which the corpus's objects do not share.
    assert loaded(plain.object) == loaded(sh.read("shapes"))
    assert all(each.caller and each.callee for each in default.measurement.decisions)


def test_the_thinlto_cache_follows_the_policy(sh, clang, route, always, never):
    # With a protected function, so that the guard's twin has cached modules to skip.
    protected = '__attribute__((section(".fast"))) int twice(int x) { return 2 * x; }\n'
    with (sh.folder / "main.cpp").open("a") as source:
        source.write(f"{protected}__attribute__((used)) int four(int x) {{ return twice(x); }}\n")
    compile_all(sh, clang, "-Oz", "-flto=thin")
    line = [CC, clang.clang, "-fuse-ld=lld", "-Wl,--thinlto-jobs=4,--thinlto-cache-dir=cache"]

    def link(policy):
        (sh.folder / "same.npz").write_bytes(policy.read_bytes())
        sh(*line, *OBJECTS, "-o", "shapes", policy="same.npz")
        return sh.read("shapes"), sorted(sh.folder.glob("cache/**/llvmcache-*"))

    eager, entries = link(always)
    assert link(always) == (eager, entries)
    (own,) = (
        path
        for path in entries
        if ".text.main" in {s.name for s in Elf(path.read_bytes()).sections}
    )
    own.unlink()
    assert link(always) == (eager, entries)
    assert link(never)[0] != eager


def test_a_link_that_cannot_consult_the_policy_fails(sh, clang, route, always):
    compile_all(sh, clang, "-Oz", "-flto")
    line = [CC, clang.clang, "-flto", *OBJECTS, "-o", "shapes"]

    unoptimised = sh(*line, "-fuse-ld=lld", "-Wl,--lto-O1", policy=always, check=False)
    foreign = sh(*line, "-fuse-ld=bfd", policy=always, check=False)

    assert unoptimised.returncode == 1
    assert IGNORED[route] in unoptimised.stderr
    assert foreign.returncode == 2
    assert "-fuse-ld=lld" in foreign.stderr
    assert not (sh.folder / "shapes").exists()


def test_a_thinlto_link_that_ignored_the_policy_fails_again(sh, clang, route, always):
    compile_all(sh, clang, "-Oz", "-flto=thin")
    line = [CC, clang.clang, "-fuse-ld=lld", "-Wl,--lto-O0,--thinlto-cache-dir=cache", *OBJECTS]
    for _ in range(2):
        assert IGNORED[route] in sh(*line, policy=always, check=False).stderr


def test_bitcode_gets_the_policy_however_it_is_named(sh, clang, route, never):
    compile_all(sh, clang, "-Oz", "-flto")
    sh(clang.tool("llvm-ar"), "rc", "libshapes.a", *OBJECTS)
    (sh.folder / "objects").write_text(" ".join(OBJECTS))
    (sh.folder / "inputs.ld").write_text(f"INPUT({' '.join(OBJECTS)})")
    line = [clang.clang, "-fuse-ld=lld", "-o", "shapes"]
    sh(*line, *OBJECTS)
    plain = len(Elf(sh.read("shapes")).functions())

    for inputs in ("-L. -lshapes", "-Wl,libshapes.a", "-Wl,@objects", "inputs.ld"):
        sh(CC, *line, *inputs.split(), policy=never)
        assert len(Elf(sh.read("shapes")).functions()) > plain, inputs


def test_at_a_link_only_functions_for_size_get_the_policy(sh, clang, route, never):
    helper = "volatile int v{0}; int help{0}(void) {{ return v{0}; }}"
    for name, level in (("fast", "-O2"), ("small", "-Oz")):
        sources = (
            helper.format(name),
            f"int help{name}(void); int {name}() {{ return help{name}(); }}",
        )
        for number, source in enumerate(sources):
            line = [clang.clang, level, "-flto", "-c", "-xc", "-", "-o", f"{name}{number}.o"]
            sh(*line, stdin=source)
    (sh.folder / "kept").write_text("{ global: fast; small; local: *; };")
    objects = sorted(sh.folder.glob("*.o"))

    sh(CC, "ld.lld-22", "-shared", "--version-script=kept", *objects, "-o", "a.so", policy=never)

    assert set(Elf(sh.read("a.so")).functions()) == {"fast", "small", "helpsmall"}


def test_one_command_that_compiles_and_links(sh, clang, route, never):
    line = [clang.clang, "-Oz", "-flto", "-fuse-ld=lld", *(f"{name}.cpp" for name in NAMES)]
    sh(*line, "-o", "plain")

    sh(CC, *line, "-o", "shapes", policy=never)

    assert sh("./shapes").stdout == sh("./plain").stdout
    assert len(Elf(sh.read("shapes")).functions()) > len(Elf(sh.read("plain")).functions())


def test_only_a_pipeline_that_survives_as_text_is_handed_back(sh, clang):
    source = "struct A { virtual int f(); };\nint call(A *a) { return a->f(); }\n"
    link = ["ld.lld-22", "-e", "_Z4callP1A", "a.o"]

    def flags_for(*flags):
        sh(clang.clang, "-Oz", "-flto", "-fPIC", *flags, "-c", "-xc++", "-", "-oa.o", stdin=source)
        return full_lto.advisor_flags(link, sh.folder)

    assert "inliner-ml-advisor-release" in flags_for()[0]
    assert flags_for("-fwhole-program-vtables", "-fvisibility=hidden") == full_lto.MODULE_INLINER


def test_thinlto_with_whole_program_devirtualisation(sh, cli, clang, route, collector, always):
    with (sh.folder / "gaps.cpp").open("a") as source:
        source.write("struct A { virtual int f(); };\nint A::f() { return 1; }\n")
    flags = ("-Oz", "-flto=thin", "-fwhole-program-vtables", "-fvisibility=hidden", "-fno-rtti")
    compile_all(sh, clang, *flags)
    link = f"{clang.clang} -fuse-ld=lld {' '.join(OBJECTS)} -o shapes"
    sh(*link.split())
    expected, plain = sh("./shapes").stdout, sh.read("shapes")
    assert "Relinking reproduces" in extract(cli, sh, link)[2]

    assert not sh(CC, *link.split(), policy=always).stderr
    score = Inlining().evaluate(open_corpus(sh.folder / "corpus"), None, collector)

    assert sh.read("shapes") != plain
    assert sh("./shapes").stdout == expected
    assert not score.failures


def test_an_lto_corpus_without_its_link_keeps_every_symbol(tmp_path, clang, collector, never):
    corpus = support.make_corpus(tmp_path / "lto", clang, flags=("-Oz", "-flto"))

    score = Inlining().evaluate(corpus, locate.load(never), collector)

    assert not (score.own_link or score.failures)
    assert 1000 < score.default_bytes < score.policy_bytes


def test_an_lto_corpus_for_speed_is_refused(cli, tmp_path, clang):
    corpus = support.make_corpus(
        tmp_path / "fast", clang, [support.SHAPES / "gaps.cpp"], ("-O2", "-flto")
    )
    status, _, errors = cli("evaluate", "--data_path", corpus.path, "--policy_path=pretrained")
    assert status == 2 and "built with -O2" in errors


def test_a_link_with_other_objects_is_said_not_to_match(sh, cli, clang, never):
    compile_all(sh, clang, "-Oz")
    sh(CC, clang.clang, "-Oz", "-c", "hull.cpp", policy=never)
    sh("ar", "rcT", "libthin.a", "hull.o", "walk.o")
    link = "ld.lld-22 -e 0 --unresolved-symbols=ignore-all --whole-archive -L. -lthin -o shapes"
    sh(*link.split())

    status, _, said = extract(cli, sh, link)

    assert status == 0
    assert "does NOT reproduce" in said
    assert "Left out 2 modules" in said
    assert open_corpus(sh.folder / "corpus").modules == ("hull.cpp", "walk.cpp")


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        ("missing.link", "holds no link command"),
        ("make -o shapes", "neither clang nor a linker"),
        ("CLANG main.cpp -o shapes", "compiles sources too"),
        ("CLANG absent.o -o shapes", "Build first"),
        ("ld.lld -e 0 other.o -o shapes", "reads no object"),
    ],
)
def test_a_wrong_link_command_is_refused(sh, cli, clang, link, cause):
    entry = {"directory": ".", "file": "main.cpp", "command": f"{clang.clang} -Oz -c main.cpp"}
    (sh.folder / "compile_commands.json").write_text(json.dumps([entry]))
    sh(clang.clang, "-c", "-xc", "-", "-o", "other.o")

    status, _, said = extract(cli, sh, link.replace("CLANG", str(clang.clang)))

    assert status == 2
    assert cause in said


def test_link_formats_version_1(tmp_path, collector):
    sample = support.ROOT / "tests" / "data" / "formats" / "link_v1"
    (tmp_path / "build").mkdir()

    recorded = link_command.read(str(sample / "program.link"), tmp_path)
    linked = image.link(open_corpus(sample), {}, Play(record=False), collector)

    assert (recorded.output, recorded.arguments[0]) == (tmp_path / "build" / "program", "a b.o")
    assert set(linked.image.function_sizes()) == {"_start"}
    assert (linked.flash_bytes, linked.image.file.ram_bytes()) == (5, 4)


@pytest.mark.parametrize(
    ("target", "lto"), [("thumbv7em-none-eabi", "full"), ("riscv32", "thin"), ("aarch64", "full")]
)
def test_training_on_both_stages_for_other_targets(tmp_path, cli, clang, policy_path, target, lto):
    flags = ("-Oz", f"-flto={lto}", f"--target={target}")
    sources = [support.SHAPES / "gaps.cpp", support.SHAPES / "main.cpp"]
    corpus = support.make_corpus(tmp_path / "corpus", clang, sources, flags)

    status, _, said = cli(
        "train_locally", "--data_path", corpus.path, "--root_dir", tmp_path / "run",
        "--policy_path", policy_path, "--num_iterations=1", "--num_workers=1",
        "--gin_bindings=Batching.modules=3", "--gin_bindings=OnPolicy.batch_size=64",
    )  # fmt: skip

    assert status == 0, said
    run = json.loads((tmp_path / "run" / "run.json").read_text())
    assert corpus.modules == ("gaps.cpp", "main.cpp", corpus.link_stage)
    assert (run["updates"], run["failures"]) == (1, {})


def test_a_distributed_thinlto_back_end_gets_the_policy(sh, each_clang, route, always, never):
    compile_all(sh, each_clang, "-Oz", "-flto=thin", "-mllvm", "-inline-threshold=-100000")
    sh(each_clang.tool("ld.lld"), "-shared", "--thinlto-index-only", *OBJECTS)
    back_end = [each_clang.clang, "-Oz", "-fthinlto-index=hull.o.thinlto.bc", "-x", "ir", "hull.o"]
    sh(CC, *back_end, "-c", "-o", "always.o", policy=always)
    sh(CC, *back_end, "-c", "-o", "never.o", policy=never)
    assert Elf(sh.read("always.o")).sizes().text > Elf(sh.read("never.o")).sizes().text


def test_a_link_with_a_thinlto_distributor_gets_a_note(sh, clang, never):
    compile_all(sh, clang, "-Oz", "-flto=thin")
    link = [clang.clang, "-flto=thin", "-fuse-ld=lld", "-fthinlto-distributor=/bin/false"]
    assert "no policy decides" in sh(CC, *link, *OBJECTS, policy=never, check=False).stderr
