"""Real servers for the remote store, on the loopback address. scripts/prepare_tests.py provides their programs."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

KINDS = ("redis", "s3", "webdav")
HOST = "127.0.0.1"
KEY = "the key of these tests, which is long enough"
USER = "builder"
PASSWORD = "pass/word@of-the-server"
QUOTED_PASSWORD = "pass%2Fword%40of-the-server"


@dataclass
class Server:
    kind: str
    port: int
    folder: Path
    process: subprocess.Popen

    def variables(self, prefix, port=None):
        """What makes a program use this server, perhaps through another port, and no proxy or other host."""
        address = f"{HOST}:{port or self.port}"
        urls = {
            "redis": f"redis://:{QUOTED_PASSWORD}@{address}/{prefix}",
            "s3": f"s3://bucket/{prefix}",
            "webdav": f"http://{USER}:{QUOTED_PASSWORD}@{address}/{prefix}",
        }
        variables = {"JITSCOPE_CACHE_REMOTE": urls[self.kind], "JITSCOPE_CACHE_KEY": KEY}
        if self.kind == "s3":
            variables |= {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD, "AWS_SESSION_TOKEN": ""}
            variables |= {"AWS_ENDPOINT_URL_S3": f"http://{address}", "AWS_EC2_METADATA_DISABLED": "true"}
        return variables | {"NO_PROXY": HOST, "no_proxy": HOST}

    def objects(self, prefix):
        """The folder that holds what rclone was given. It sees a change there before a program can start."""
        return self.folder / ("bucket" if self.kind == "s3" else "") / prefix / "jitscope-1"


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _program(*names):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    raise FileNotFoundError(f"{names[0]} is missing. Run: python scripts/prepare_tests.py --only servers")


def _command(kind, port, folder):
    if kind == "redis":
        program = _program("valkey-server", "redis-server")
        return [program, "--bind", HOST, "--port", str(port), "--save", "", "--requirepass", PASSWORD]
    login = ["--auth-key", f"{USER},{PASSWORD}"] if kind == "s3" else ["--user", USER, "--pass", PASSWORD]
    options = ["--config", os.devnull, "--addr", f"{HOST}:{port}", "--dir-cache-time", "50ms"]
    return [_program("rclone"), "serve", kind, str(folder), *options, *login]


@contextlib.contextmanager
def running(kind, folder):
    """One of KINDS, or "http" for a web server without WebDAV."""
    (folder / "bucket").mkdir(parents=True, exist_ok=True)
    port = free_port()
    command = _command(kind, port, folder)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RCLONE_"))}
    env |= {"AWS_EC2_METADATA_DISABLED": "true", "XDG_CACHE_HOME": str(folder / "cache")}
    with open(folder / "server.log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not _is_listening(port):
            assert process.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.02)
        yield Server(kind, port, folder, process)
    finally:
        process.kill()
        process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Relay:
    """Passes connections on to a server, and counts and delays what the client sends. It makes a real server slow."""

    def __init__(self, server, delay_s=0.0):
        self.delay_s = delay_s
        self.requests = []
        self._target = server.port
        self._sockets = [socket.create_server((HOST, 0))]
        self.port = self._sockets[0].getsockname()[1]
        self._closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._sockets[0].accept()
                server = socket.create_connection((HOST, self._target))
                self._sockets += [client, server]
                threading.Thread(target=self._copy, args=(client, server, True), daemon=True).start()
                threading.Thread(target=self._copy, args=(server, client, False), daemon=True).start()

    def _copy(self, source, target, is_request):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_request:
                    self.requests.append(data)
                    self._closing.wait(self.delay_for(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def delay_for(self, request):
        return self.delay_s
