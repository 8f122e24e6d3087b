import pytest

from tests.project_support import Project


@pytest.fixture
def project(tmp_path, clang, cli):
    return lambda compile_flags, link_flags=(): Project(
        tmp_path, clang, cli, compile_flags, link_flags
    )
