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


class _Account:
    def __init__(self) -> None:
        self.totals = Totals()
        self.windows: list[Window] = []
        self.logged_histogram: dict[int, int] = {}
        self.logged_calls = 0  # when that was written


class CallLines:
    """Counts are written at once, and a histogram when its calls have grown by an eighth."""

    def __init__(self) -> None:
        self.accounts: dict[Kernel, _Account] = {}

    def add(self, kernel: Kernel, change: Totals) -> str:
        account = self.accounts.get(kernel) or self.accounts.setdefault(kernel, _Account())
        account.totals.add(change)
        fields = _sums(change)
        if change.calls:
            now, room = monotonic_ns(), windows.room_for(len(self.accounts), _WINDOWS)
            account.windows.append((kernel.woke, now, change.calls, change.total))
            if len(account.windows) > room + 1:
                account.windows = windows.thinned(account.windows, (room + 1) // 2)
            fields += f',"window":[{kernel.woke},{now}]'
        if (account.totals.calls - account.logged_calls) * 8 >= account.totals.calls:
            fields += _new_histogram(account)
        return _line(kernel, fields)

    def histograms(self) -> str:
        """Those that have been held back."""
        behind = [each for each in self.accounts.items() if each[1].totals.calls > each[1].logged_calls]
        return "".join([_line(kernel, _new_histogram(account)) for kernel, account in behind])

    def summary(self) -> str:
        """A line for each kernel, to stand in place of all that has been written. Call `histograms` first."""
        lines = []
        for kernel, account in self.accounts.items():
            rows = ",".join(["[{},{},{},{}]".format(*window) for window in account.windows])
            fields = f'{_sums(account.totals)}{_histogram(account.logged_histogram)},"windows":[{rows}]'
            lines.append(_line(kernel, fields))
        return "".join(lines)


# These spell their JSON out, which is several times quicker than `log.encode`. A large program needs hundreds a second.


def _line(kernel: Kernel, fields: str) -> str:
    return f'{OPENING}"kernel":{kernel.id}{fields}}}\n'


def _sums(totals: Totals) -> str:
    fields = [f',"{name}":{value}' for name, value in vars(totals).items() if value and name not in _NOT_NUMBERS]
    return "".join(fields) + ',"estimated":true' * totals.estimated


_NOT_NUMBERS = ("estimated", "histogram")


def _new_histogram(account: _Account) -> str:
    old, new = account.logged_histogram, account.totals.histogram.copy()
    account.logged_histogram, account.logged_calls = new, account.totals.calls
    return _histogram({bucket: count - old.get(bucket, 0) for bucket, count in new.items()})


def _histogram(counts: dict[int, int]) -> str:
    return ',"histogram":{' + ",".join([f'"{bucket}":{count}' for bucket, count in counts.items() if count]) + "}"
