import shutil

import pytest

from compiler_rl.policy import file, locate


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def earlier(tmp_path, exported):
    return shutil.copytree(exported("deterministic").folder, tmp_path / "policy")


def test_an_earlier_export_is_replaced(cli, earlier, policy, policy_path):
    status, out, err = cli("export_policy", "--policy_path", policy_path, "--output_path", earlier)

    assert (status, err) == (0, "")
    assert out == f"Exported the inlining policy to {earlier}\n"
    assert file.encode(locate.load(earlier)) == file.encode(policy)
    assert "inlining_decision" in (earlier / "output_spec.json").read_text()
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("added", ["notes.txt", "assets/notes.txt"])
def test_an_export_with_a_users_file_is_kept(cli, earlier, policy_path, added):
    (earlier / added).write_text("mine")
    before = contents(earlier)

    status, _, err = cli("export_policy", "--policy_path", policy_path, "--output_path", earlier)

    assert status == 2
    assert f"{earlier} exists and is not an earlier export" in err
    assert contents(earlier) == before


def test_a_policy_that_llvm_cannot_feed_is_refused(cli, tmp_path):
    output = tmp_path / "policy"

    status, _, err = cli("export_policy", "--policy_path", "pretrained-ir", "--output_path", output)

    assert status == 2
    assert "the plugin's ir_ features" in err
    assert not output.exists()


def test_a_run_is_not_replaced_by_its_own_export(cli, tmp_path, policy_path):
    shutil.copy(policy_path, tmp_path)

    status, _, err = cli("export_policy", "--policy_path", tmp_path, "--output_path", tmp_path)

    assert status == 2
    assert "not an earlier export" in err


def test_a_failed_export_leaves_the_earlier_one(cli, earlier, policy_path, monkeypatch):
    def fill_the_disk(source, target):
        target.mkdir()
        raise OSError(28, "No space left on device")

    before = contents(earlier.parent)
    monkeypatch.setattr(shutil, "copytree", fill_the_disk)

    status, _, err = cli("export_policy", "--policy_path", policy_path, "--output_path", earlier)

    assert status == 1
    assert "No space left" in err
    assert contents(earlier.parent) == before
    assert list(earlier.parent.iterdir()) == [earlier]


def test_the_default_heuristic_cannot_be_exported(cli, tmp_path):
    status, _, err = cli("export_policy", "--policy_path=default", "--output_path", tmp_path)

    assert status == 2
    assert "not a network" in err
