import pytest

from jitscope import readers


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read text or bytes as a file called build.log."""
    path = tmp_path_factory.mktemp("reports") / "build.log"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return readers.read(path)

    return read
