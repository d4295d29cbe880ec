"""The key and the passwords reach no recording, report, entry, export or server's disk."""

import sys

import pytest

import servers
from jitscope.model.secrets import hide_secrets


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("JITSCOPE_CACHE_KEY=two words", "JITSCOPE_CACHE_KEY=***"),
        ("--env=AWS_SECRET_ACCESS_KEY=abc", "--env=AWS_SECRET_ACCESS_KEY=***"),
        ("cd x; JITSCOPE_CACHE_KEY='two words' python app.py", "cd x; JITSCOPE_CACHE_KEY=*** python app.py"),
        ("os.environ['JITSCOPE_CACHE_KEY'] = 'abc'\ngo()", "os.environ['JITSCOPE_CACHE_KEY'] = ***\ngo()"),
        ("--store=redis://me:a@b@127.0.0.1:1", "--store=redis://me:***@127.0.0.1:1"),
        ("JITSCOPE_CACHE_REMOTE_READ_ONLY=1", "JITSCOPE_CACHE_REMOTE_READ_ONLY=1"),
        ("http://127.0.0.1:80/data", "http://127.0.0.1:80/data"),
    ],
)
def test_words_of_a_command(word, shown):
    assert hide_secrets([word]) == [shown]


def test_no_file_holds_a_secret(s3, webdav):
    for hosts in (s3, webdav):
        variables = [f"{name}={value}" for name, value in hosts.variables(hosts.server.kind).items()]
        run = [
            "run",
            "--cache",
            "-o",
            f"{hosts.server.kind}.db",
            "--",
            "env",
            *variables,
            sys.executable,
            "toy.py",
            "a",
        ]
        done = hosts.sandbox.cli(*run)
        assert (done.returncode, done.stdout.startswith("Stored 3")) == (0, True), done.stderr
        hosts.sandbox.write(done.stdout + done.stderr, f"{hosts.server.kind}.txt")
    recorded = "import jitscope\nwith jitscope.record() as recording: pass\nprint(recording.command)"
    assert "***" in webdav.run("webdav", "-c", recorded, servers.KEY)[0][0]
    webdav.run("webdav", "-m", "jitscope", "cache", "export", "all.cache")
    for folder in (webdav.sandbox.folder, webdav.objects, s3.objects):
        files = [path for path in folder.rglob("*") if path.is_file()]
        secrets = [secret.encode() for secret in (servers.KEY, servers.PASSWORD, servers.QUOTED_PASSWORD)]
        assert files != []
        assert [path for path in files for secret in secrets if secret in path.read_bytes()] == []
