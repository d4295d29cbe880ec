"""One process's append-only log: a JSON object on each line. docs/architecture.md lists the events."""

from __future__ import annotations

import os
import sys
import time
from _json import encode_basestring_ascii

from jitscope.model.clock import clock_reading
from jitscope.model.totals import Totals
from jitscope.model.vocabulary import CUDA, FORMAT, HOTSPOTS, LOG_SUFFIX, PASSES, WAIT
from jitscope.recorder import environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitscope.recorder.kernels import Kernel

_EXTRAS = (PASSES, HOTSPOTS, WAIT, CUDA)


def encode(value: object) -> str:
    """JSON, without the several milliseconds that importing `json` takes."""
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, dict):
        return "{" + ",".join([f"{encode(str(key))}:{encode(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(encode, value)) + "]"
    return repr(value) if type(value) is float else str(int(value))  # type: ignore[call-overload]


def line(event: str, **fields: object) -> str:
    return encode({"event": event, **fields}) + "\n"


def _write_all(descriptor: int, text: str) -> None:
    data = text.encode("ascii")
    while data:
        data = data[os.write(descriptor, data) :]


class Log:
    """Nothing is written before the first event, so a fork that only starts another program leaves no file."""

    def __init__(self, folder: str) -> None:
        host = os.uname().nodename
        self.folder = folder
        self.path = os.path.join(folder, f"{host}-{os.getpid()}-{os.urandom(4).hex()}{LOG_SUFFIX}")
        self.extras = {extra for extra in _EXTRAS if os.path.exists(os.path.join(folder, extra))}
        self.started = False
        self.running: dict[Kernel, Totals] = {}  # for `kernel_totals`, which may reset it
        self._broken = False
        self._warned: set[tuple[str, str]] = set()
        self._calls: dict[Kernel, int] = {}
        self._held: dict[Kernel, Totals] = {}
        self._header = line(
            "process",
            format=FORMAT,
            pid=os.getpid(),
            host=host,
            extras=sorted(self.extras),
            rank=environment.rank(),
            python=sys.version.split()[0],
            start=time.monotonic_ns(),
            epoch=time.time_ns() - time.monotonic_ns(),
        )

    def write(self, text: str) -> None:
        """Append whole lines. A failure ends this log, and the program never hears of it."""
        if self._broken:
            return
        is_first, self.started = not self.started, True
        try:
            # Opened for each write: a descriptor left open could be closed by the program, and its number reused.
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_CLOEXEC, 0o666)
            try:
                if is_first:
                    _write_all(descriptor, self._header)
                    text = line("clock", **clock_reading(descriptor)) + text
                _write_all(descriptor, text)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno is None:  # a TimeoutError from the program's own signal handler
                raise
            self._broken = True

    def warn(self, identifier: str, message: str) -> None:
        if (identifier, message) not in self._warned:
            self._warned.add((identifier, message))
            self.write(line("warning", id=identifier, message=message))

    def add_calls(self, changes: list[tuple[Kernel, Totals]], final: bool) -> None:
        """Write counts at once, and a histogram when it has grown by an eighth, which keeps long logs small."""
        lines = []
        for kernel, change in changes:
            if kernel not in self._calls:
                lines.append(line("kernel", **kernel.describe()))
            self._calls[kernel] = self._calls.get(kernel, 0) + change.calls
            self.running.setdefault(kernel, Totals()).add(change)
            self._held.setdefault(kernel, Totals()).add(change)
            fields = {name: value for name, value in vars(change).items() if value and name != "histogram"}
            if change.calls:
                fields["window"] = kernel.woke, time.monotonic_ns()
            lines.append(line("calls", kernel=kernel.id, **fields))
        for kernel in list(self._held) if final else [kernel for kernel, _ in changes]:
            if kernel in self._held and (final or self._held[kernel].calls * 8 >= self._calls[kernel]):
                lines.append(line("calls", kernel=kernel.id, histogram=self._held.pop(kernel).histogram))
        if lines:
            self.write("".join(lines))
