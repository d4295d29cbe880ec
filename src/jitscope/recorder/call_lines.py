"""The `calls` events of one log: what is new, as it comes, and the sum of it all when the log is made compact."""

from __future__ import annotations

from time import monotonic_ns

from jitscope.model import windows
from jitscope.model.totals import Totals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitscope.model.windows import Window
    from jitscope.recorder.kernels import Kernel

OPENING = '{"event":"calls",'
_WINDOWS = 6000  # that a process keeps, for all of its kernels
_HISTOGRAM_LAG = 8  # a histogram is written once it lacks one in so many of its calls
_NOT_NUMBERS = ("estimated", "histogram")  # among the attributes of `Totals`


class _History:
    """All of one kernel's calls in one log, and how much of their histogram has been written."""

    def __init__(self) -> None:
        self.totals = Totals()
        self.windows: list[Window] = []
        self.logged_histogram: dict[int, int] = {}
        self.logged_calls = 0  # when that was written

    def add_window(self, window: Window, room: int) -> None:
        self.windows.append(window)
        if len(self.windows) > room + 1:
            self.windows = windows.thinned(self.windows, (room + 1) // 2)

    def take_histogram(self) -> dict[int, int]:
        """What the histogram has gained since it was last taken."""
        old = self.logged_histogram
        self.logged_histogram = self.totals.histogram.copy()
        self.logged_calls = self.totals.calls
        return {bucket: count - old.get(bucket, 0) for bucket, count in self.logged_histogram.items()}


class CallLines:
    """Makes a log's lines of calls. Counts come at once, and a histogram when its calls have grown by an eighth."""

    def __init__(self) -> None:
        self.histories: dict[Kernel, _History] = {}

    def add(self, kernel: Kernel, change: Totals) -> str:
        """The line for a kernel's new calls."""
        history = self.histories.get(kernel)
        if history is None:
            history = self.histories[kernel] = _History()
        history.totals.add(change)

        fields = _sums(change)
        if change.calls:
            now = monotonic_ns()
            room = windows.room_for(len(self.histories), _WINDOWS)
            history.add_window((kernel.woke, now, change.calls, change.total), room)
            fields += f',"window":[{kernel.woke},{now}]'
        unlogged_calls = history.totals.calls - history.logged_calls
        if unlogged_calls * _HISTOGRAM_LAG >= history.totals.calls:
            fields += _histogram(history.take_histogram())
        return _line(kernel, fields)

    def held_back_histograms(self) -> str:
        """The lines that bring every histogram up to date."""
        lines = []
        for kernel, history in self.histories.items():
            if history.totals.calls > history.logged_calls:
                lines.append(_line(kernel, _histogram(history.take_histogram())))
        return "".join(lines)

    def summary(self) -> str:
        """A line for each kernel, to stand in place of all so far. Call `held_back_histograms` first."""
        lines = []
        for kernel, history in self.histories.items():
            rows = ",".join(["[{},{},{},{}]".format(*window) for window in history.windows])
            fields = f'{_sums(history.totals)}{_histogram(history.logged_histogram)},"windows":[{rows}]'
            lines.append(_line(kernel, fields))
        return "".join(lines)


# These spell their JSON out, which is several times quicker than `log.encode`. A large program needs hundreds a second.


def _line(kernel: Kernel, fields: str) -> str:
    return f'{OPENING}"kernel":{kernel.id}{fields}}}\n'


def _sums(totals: Totals) -> str:
    fields = [f',"{name}":{value}' for name, value in vars(totals).items() if value and name not in _NOT_NUMBERS]
    if totals.estimated:
        fields.append(',"estimated":true')
    return "".join(fields)


def _histogram(counts: dict[int, int]) -> str:
    return ',"histogram":{' + ",".join([f'"{bucket}":{count}' for bucket, count in counts.items() if count]) + "}"
