import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support import Sandbox  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture(params=["c", "python"])
def twin(request, tmp_path):
    """A sandbox for each implementation of the per-call path."""
    return Sandbox(tmp_path, pure_python=request.param == "python")


@pytest.fixture(scope="module", params=["c", "python"])
def shared_twin(request, tmp_path_factory):
    """The same, for one slow program that several tests look at."""
    return Sandbox(tmp_path_factory.mktemp("shared"), pure_python=request.param == "python")
