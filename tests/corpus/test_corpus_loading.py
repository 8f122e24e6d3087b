"""Opening corpora: ours, and those that LLVM's mlgo-utils makes."""

import json
import shutil
import subprocess
import sys

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.corpus import DESCRIPTION, open_corpora, open_corpus, toolchain_for
from compiler_rl.corpus.flags import CorpusFlags, with_paths
from compiler_rl.errors import InputError
from tests import support

NAMES = ("hull", "walk")


def compile_all(clang, folder, *flags):
    folder.mkdir()
    for name in NAMES:
        source = support.SHAPES / f"{name}.cpp"
        run(folder, clang.clang, *support.SIZE_FLAGS, *flags, "-c", source, "-o", f"{name}.o")


def run(folder, *command):
    subprocess.run([str(word) for word in command], cwd=folder, check=True)


def mlgo(tool, *arguments):
    start = f"from mlgo.corpus.{tool} import parse_args_and_run; parse_args_and_run()"
    run(None, sys.executable, "-c", start, *arguments)


def extract_ir(clang, build, output, *flags):
    tools = ("--llvm_objcopy_path", clang.tool("llvm-objcopy"), "--num_workers", 1)
    places = ("--obj_base_dir", build, "--output_dir", output)
    objects = () if "local" in flags else ("--input_type", "directory", "--input", build)
    mlgo("extract_ir", *objects, *tools, *places, *flags)


def text_bytes(paths):
    return sum(Elf(path.read_bytes()).sizes().text for path in paths)


@pytest.fixture
def evaluate(cli, tmp_path, policy_path):
    def run(corpus, *bindings):
        result = tmp_path / "result.json"
        flags = [f"--gin_bindings={binding}" for binding in bindings]
        flags += [f"--policy_path={policy_path}", f"--json={result}", "--num_workers=1"]
        status, _, err = cli("evaluate", "--data_path", corpus, *flags)
        assert status == 0, err
        (program,) = json.loads(result.read_text())["programs"]
        assert not program["failed_modules"]
        assert program["policy_object_bytes"] != program["default_object_bytes"]
        return program["default_object_bytes"]

    return run


def test_embedded_bitcode_from_mlgo_utils(tmp_path, each_clang, evaluate):
    build, corpus = tmp_path / "build", tmp_path / "all" / "shapes"
    compile_all(each_clang, build, "-Xclang", "-fembed-bitcode=all")
    extract_ir(each_clang, build, corpus)
    mlgo("combine_training_corpus", "--root_dir", corpus.parent)

    assert toolchain_for([open_corpus(corpus)]).major == each_clang.major
    assert evaluate(corpus.parent) == text_bytes(build.glob("*.o"))


def test_distributed_thinlto_from_mlgo_utils(tmp_path, clang, evaluate):
    build = tmp_path / "build"
    compile_all(clang, build, "-flto=thin")
    run(build, clang.tool("ld.lld"), "-shared", "--thinlto-index-only", "hull.o", "walk.o")
    embed = ("-mllvm", "-lto-embed-bitcode=post-merge-pre-opt")
    for name in NAMES:
        backend = (f"-fthinlto-index={name}.o.thinlto.bc", "-x", "ir", "-c", f"{name}.o")
        run(build, clang.clang, *support.SIZE_FLAGS, *embed, *backend, "-o", f"{name}.native.o")
    extract_ir(clang, build, tmp_path / "corpus", "--thinlto_build", "distributed")

    assert evaluate(tmp_path / "corpus") == text_bytes(build.glob("*.native.o"))


def test_local_thinlto_from_mlgo_utils_needs_a_command(tmp_path, clang, evaluate):
    build, corpus = tmp_path / "build", tmp_path / "corpus"
    compile_all(clang, build, "-flto=thin", "-fPIC")
    saving = ("--save-temps=import", "--thinlto-emit-index-files")
    run(build, clang.tool("ld.lld"), "-shared", *saving, "hull.o", "walk.o")
    extract_ir(clang, build, corpus, "--thinlto_build", "local")

    with pytest.raises(InputError, match=r"no command lines.*CorpusFlags\.add"):
        open_corpus(corpus)
    assert evaluate(corpus, "CorpusFlags.add=['-Oz', '-fPIC']") > 0


@pytest.mark.parametrize("override", ["-Oz -c", "-cc1 -Oz -emit-obj -triple x86_64-linux-gnu"])
def test_a_command_override_from_mlgo_utils(tmp_path, corpus, evaluate, override):
    (tmp_path / "bitcode").mkdir()
    shutil.copy(corpus.path / "hull.cpp.bc", tmp_path / "bitcode")
    places = ("--input_dir", tmp_path / "bitcode", "--output_dir", tmp_path / "corpus")
    mlgo("make_corpus", *places, f"--default_args={override}")

    assert evaluate(tmp_path / "corpus") > 0


def test_gin_edits_the_flags(corpus, evaluate):
    eager = (
        "CorpusFlags.delete=['-Oz']",
        "CorpusFlags.add=['-Os', '-mllvm', '-inline-threshold=500']",
    )
    assert evaluate(corpus.path, *eager) != evaluate(corpus.path)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"add": ["-g"]}, "-cc1 -cpu x -f=1 -fa -mllvm -m=2 -g"),
        ({"delete": ["-cpu"]}, "-cc1 -f=1 -fa -mllvm -m=2"),
        ({"delete": ["-f", "-m"]}, "-cc1 -cpu x -fa"),
        ({"replace": {"-cpu": "y", "-f": "3", "-m": "4"}}, "-cc1 -cpu y -f=3 -fa -mllvm -m=4"),
        ({"replace": {"-n": "1", "-k=": "2"}}, "-cc1 -cpu x -f=1 -fa -mllvm -m=2 -n 1 -k=2"),
    ],
)
def test_edits(edits, expected):
    arguments = ["-cc1", "-cpu", "x", "-f=1", "-fa", "-mllvm", "-m=2"]
    assert " ".join(CorpusFlags(**edits).apply(arguments)) == expected


def test_an_edit_can_name_a_file_beside_the_module(corpus):
    edited = open_corpus(corpus.path, CorpusFlags(add=["-f={context.module_full_path}.profdata"]))
    assert edited.load("hull.cpp")[0].arguments[-1] == f"-f={corpus.path}/hull.cpp.profdata"
    assert edited.fingerprint() != corpus.fingerprint()


def test_mlgos_placeholders_have_their_suffixes(tmp_path):
    (tmp_path / "a.bc.both").touch()
    words = ["{context.module_full_path}", "-i={context.thinlto_full_path}"]
    words.append("{context.module_full_path}.both")
    assert [with_paths(word, tmp_path / "a") for word in words] == [
        f"{tmp_path}/a.bc", f"-i={tmp_path}/a.thinlto.bc", f"{tmp_path}/a.bc.both",
    ]  # fmt: skip


@pytest.mark.parametrize("edits", [{"add": "-g"}, {"delete": [1]}, {"replace": ["-g"]}])
def test_edits_of_the_wrong_type_are_refused(edits):
    with pytest.raises(InputError, match=f"CorpusFlags.{next(iter(edits))} must"):
        CorpusFlags(**edits)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"modules": []}, "is empty"),
        ({"modules": "a"}, 'no "modules" list'),
        ([], 'no "modules" list'),
        ({"modules": ["../a"]}, "outside the corpus"),
        ({"modules": ["a/../../b"]}, "outside the corpus"),
        ({"modules": ["/a"]}, "outside the corpus"),
        ({"modules": [""]}, "outside the corpus"),
        ({"modules": ["a"], "format_version": 2}, "Upgrade compiler-rl"),
        ({"modules": ["a"], "format_version": "1"}, "not a whole number"),
        ({"modules": ["a"], "has_thinlto": "false"}, "true or false"),
        ({"modules": ["a"], "global_command_override": "-Oz"}, "list of strings"),
        ({"modules": ["a"], "global_command_override": []}, "no command lines"),
        ({"modules": ["a"], "llvm_version": "99.1.0"}, "LLVM 99, which is newer.*clang-99"),
    ],
)
def test_a_bad_description_is_explained(tmp_path, description, message):
    (tmp_path / DESCRIPTION).write_text(json.dumps(description))
    with pytest.raises(InputError, match=message):
        toolchain_for([open_corpus(tmp_path)])


def test_names_survive_a_copy_that_decomposes_accents(tmp_path, corpus):
    for suffix in (".bc", ".cmd"):
        shutil.copy(corpus.path / f"hull.cpp{suffix}", tmp_path / f"e\u0301{suffix}")
    (tmp_path / DESCRIPTION).write_text(json.dumps({"modules": ["\u00e9"]}))
    module, _ = open_corpus(tmp_path).load("\u00e9")
    assert module.content == corpus.load("hull.cpp")[0].content


def test_programs_in_folders_of_one_name_stay_apart(tmp_path, corpus):
    twin = shutil.copytree(corpus.path, tmp_path / corpus.name)
    assert [each.name for each in open_corpora([corpus.path, twin])] == ["shapes", "shapes#2"]
    with pytest.raises(InputError, match="given twice"):
        open_corpora([twin, twin])
