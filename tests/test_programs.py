import tarfile

from compiler_rl.programs import build
from compiler_rl.programs.catalogue import Distribution
from tests import support


def test_a_distribution_is_unpacked_and_fetched_only_once(monkeypatch):
    fetched = []

    def download(distribution, folder):
        fetched.append(distribution)
        with tarfile.open(folder / "source.tar.gz", "w:gz") as archive:
            archive.add(support.SHAPES, "Packed-1")
        return folder / "source.tar.gz"

    monkeypatch.setattr(build, "_download", download)
    first, second = (build.source_tree(Distribution("packed", "1", sha256="")) for _ in range(2))

    assert first == second and len(fetched) == 1
    assert (first / "shapes.h").read_bytes() == (support.SHAPES / "shapes.h").read_bytes()
