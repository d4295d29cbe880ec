import shutil
import sys
import uuid
from pathlib import Path

import pytest

import servers


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    """A server of each kind. Each test has a prefix of its own there."""
    with (
        servers.running("redis", tmp_path_factory.mktemp("redis")) as redis,
        servers.running("s3", tmp_path_factory.mktemp("s3")) as s3,
        servers.running("webdav", tmp_path_factory.mktemp("webdav")) as webdav,
    ):
        yield {"redis": redis, "s3": s3, "webdav": webdav}


class Hosts:
    """Runs programs as if on several machines: each has a cache folder of its own, and all have one remote store."""

    def __init__(self, sandbox, server):
        self.sandbox = sandbox
        self.server = server
        self.prefix = f"team/{uuid.uuid4().hex}"
        shutil.copy(Path(__file__).parents[1] / "toy.py", sandbox.folder)
        sandbox.write("1 2", "a")

    @property
    def objects(self):
        return self.server.objects(self.prefix)

    def variables(self, host, port=None, **changes):
        caches = {"XDG_CACHE_HOME": str(self.sandbox.folder / host)}
        return self.server.variables(self.prefix, port) | caches | changes

    def run(self, host, *words, port=None, **changes):
        """The lines that Python prints, and its warnings."""
        done = self.sandbox.call([sys.executable, *words], **self.variables(host, port, **changes))
        assert done.returncode == 0, done.stderr
        for secret in (servers.KEY, servers.PASSWORD, servers.QUOTED_PASSWORD):
            assert secret not in done.stdout + done.stderr
        return done.stdout.splitlines(), done.stderr.splitlines()

    def build(self, host, *files, **changes):
        """What toy.py prints, where there must be no warning."""
        outcomes, warnings = self.run(host, "toy.py", *files, **changes)
        assert warnings == []
        return outcomes

    def warning(self, host, **changes):
        """The one warning of a run that builds the file "a" as if there were no remote store."""
        outcomes, (warning,) = self.run(host, "toy.py", "a", **changes)
        assert outcomes == ["Stored 3"]
        return warning


@pytest.fixture(params=servers.KINDS)
def hosts(request, sandbox, started):
    """For each kind of server."""
    return Hosts(sandbox, started[request.param])


@pytest.fixture
def redis(sandbox, started):
    return Hosts(sandbox, started["redis"])


@pytest.fixture
def webdav(sandbox, started):
    return Hosts(sandbox, started["webdav"])


@pytest.fixture
def s3(sandbox, started):
    return Hosts(sandbox, started["s3"])
