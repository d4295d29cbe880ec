import pytest

from compiled_stencils import Project, write_launcher


@pytest.fixture(scope="session")
def launcher(tmp_path_factory):
    return write_launcher(tmp_path_factory.mktemp("launcher"))


@pytest.fixture
def project(tmp_path, launcher):
    return Project(tmp_path, "first", launcher)
