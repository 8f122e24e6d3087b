import json
import shutil

from compiler_rl.binary.elf import Elf
from compiler_rl.cli import demo
from compiler_rl.policy import locate
from compiler_rl.programs.catalogue import Distribution, Linking, Program
from compiler_rl.programs.executable import Executable
from compiler_rl.storage import cache
from tests import support


def test_the_demo_trains_exports_and_scores_a_real_link_it_never_saw(
    cli, clang, tmp_path, tmp_path_factory, monkeypatch
):
    # A distribution that is already unpacked in the cache is not fetched.
    shapes = Distribution("shapes", "1", sha256="")
    shutil.copytree(support.SHAPES, cache.directory() / "sources" / "shapes-1")
    train = (Program("large", shapes, ("hull.cpp", "walk.cpp")), Program("small", shapes, ("g*",)))
    monkeypatch.setattr(demo, "_TRAIN", train)
    linking = Linking(driver=str(support.SHAPES / "main.cpp"))
    unseen = Program("unseen", shapes, ("*.cpp",), ("-I.",), exclude="main", linking=linking)
    monkeypatch.setattr(demo, "_TEST", unseen)

    status, out, err = cli(
        "demo", "--root_dir", tmp_path, "--num_iterations=1", "--gin_bindings=Batching.modules=2"
    )

    assert status == 0, err
    run = json.loads((tmp_path / "run.json").read_text())
    assert (run["train_programs"], run["validation_programs"]) == (["large"], ["small"])
    (score,) = json.loads((tmp_path / "evaluation.json").read_text())["programs"]
    assert score["name"] == "unseen" and f"links {abs(score['gain']):.2%}" in out
    plain = Executable(unseen, clang, lto="none").build(tmp_path_factory.mktemp("plain"), 2)
    text, data, _ = Elf(plain.read_bytes()).sizes()
    assert text <= score["default_bytes"] <= text + data
    assert (locate.load(tmp_path / "export").weights() == locate.load(tmp_path).weights()).all()
    assert "unseen" in (tmp_path / "report.html").read_text()
