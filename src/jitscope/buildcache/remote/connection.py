"""Starts a helper process, and exchanges messages with it."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import contextlib
import os
import sys
from collections.abc import Iterator
from time import monotonic
from typing import TYPE_CHECKING, Any

import jitscope
from jitscope.buildcache.descriptors import identity_of
from jitscope.buildcache.remote import protocol
from jitscope.buildcache.remote.protocol import RemoteError, Trouble
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.remote.settings import Settings

# The helper holds none of the program's files open, and after the fork it is no child that `os.wait` would find.
_START = """\
import os, sys
os.closerange(3, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))
if os.fork() == 0:
    sys.path += sys.argv[1:]
    from jitscope.buildcache.remote import helper
    helper.main()
os._exit(0)
"""
_WITHHELD = ("AWS_", "JITSCOPE_", "PYTHON")  # variables that begin so. The settings go through the socket.
_PASSED_ON = ("PYTHONHOME", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE")
_NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)


class Connection:
    """The program's end of a helper's socket. Methods raise `RemoteError`. The helper ends once this is closed."""

    def __init__(self, role: str, settings: Settings) -> None:
        self._last_sent = monotonic()
        with _failing_as(Trouble.NO_CLIENT):
            self._socket, theirs = _socket.socketpair()
            self._identity = identity_of(self._socket.fileno())
            try:
                theirs.setblocking(True)  # whatever default time-out the program has set
                starter = _spawn(theirs.fileno(), settings.client_folder)
            finally:
                theirs.close()
            with contextlib.suppress(ChildProcessError):  # the program ignores SIGCHLD, or has waited for it
                os.waitpid(starter, 0)
        self.send(protocol.TIMEOUT_S, role, settings.service, settings.options, settings.key)

    @property
    def is_stale(self) -> bool:
        """Whether the helper may be about to end for want of work."""
        return monotonic() - self._last_sent > protocol.IDLE_S / 2

    @property
    def is_lost(self) -> bool:
        """Whether the program has closed the socket. Its number may be another file's now, and must not be used."""
        return identity_of(self._socket.fileno()) != self._identity

    def send(self, wait_s: float, *message: Any) -> bool:
        """Send a short message, or return False if there is no room for it within that time."""
        with _failing_as(Trouble.FAILED):
            self._socket.settimeout(max(wait_s, 0))
            try:
                self._socket.sendall(protocol.pack(*message), _NO_SIGPIPE)
            except (BlockingIOError, TimeoutError) as error:
                if is_interruption(error):
                    raise
                return False
        self._last_sent = monotonic()
        return True

    def receive(self, wait_s: float) -> tuple[Any, ...] | None:
        """The next word and its value, or None if they have not come within that time."""
        deadline = monotonic() + wait_s

        def read(count: int) -> bytes:
            self._socket.settimeout(max(deadline - monotonic(), 0))
            return self._socket.recv(count)

        with _failing_as(Trouble.FAILED):
            try:
                message = protocol.unpack(read)
            except (BlockingIOError, TimeoutError) as error:
                if is_interruption(error):
                    raise
                return None
        if message[0] == "trouble":
            raise RemoteError(Trouble[message[1]])
        return message

    def end_requests(self) -> None:
        with _failing_as(Trouble.FAILED):
            self._socket.shutdown(_socket.SHUT_WR)

    def close(self) -> None:
        if self.is_lost:
            self._socket.detach()
        else:
            self._socket.close()


@contextlib.contextmanager
def _failing_as(trouble: Trouble) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError) as error:
        if is_interruption(error):
            raise
        raise RemoteError(trouble) from None


def _spawn(socket: int, client_folder: str) -> int:
    """Start Python without `site`, so that no start-up file runs, and in a group of its own, which Ctrl-C spares."""
    python = _interpreter()
    our_folder = os.path.dirname(os.path.dirname(os.path.abspath(jitscope.__file__)))
    files = [
        (os.POSIX_SPAWN_DUP2, socket, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    return os.posix_spawn(
        python,
        [python, "-S", "-P", "-c", _START, our_folder, client_folder],
        _environment(),
        file_actions=files,
        setpgroup=0,
        setsigmask=(),
        setsigdef=[_signal.SIGALRM],
    )


def _interpreter() -> str:
    """Where Python is embedded, as in uWSGI, `sys.executable` may be the server."""
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        return sys.executable
    return os.path.join(sys.base_exec_prefix, "bin", f"python{sys.version_info.major}.{sys.version_info.minor}")


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in _PASSED_ON or not name.startswith(_WITHHELD)}
    return kept | {"AWS_EC2_METADATA_DISABLED": "true", "TOKIO_WORKER_THREADS": "1", "RUST_LIB_BACKTRACE": "0"}
