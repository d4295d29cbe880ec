"""Runs the program as a child, so that signals and the exit status look as if nothing stood in between."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from jitscope.model.errors import JitscopeError

_PASSED_ON = {
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
}


def run(command: Sequence[str], environ: Mapping[str, str]) -> tuple[int, int, int]:
    """Return the status (negative for a signal), the start since the epoch and the duration, in nanoseconds.

    The signals that are passed on stay blocked afterwards, so a late one cannot cost the recording.
    """
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON | {signal.SIGCHLD})
    die_with_parent = parent_death_signal()

    def in_child() -> None:
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)

    with _witness() as reached_the_group:
        started, start = time.time_ns(), time.monotonic_ns()
        try:
            child = subprocess.Popen(command, env=environ, close_fds=False, preexec_fn=in_child)
        except OSError as error:
            raise JitscopeError(f"Cannot run {command[0]}: {error.strerror}. Check its name and PATH.") from None
        signal.signal(signal.SIGCHLD, lambda *_: None)  # an ignored signal would never become pending
        while child.poll() is None:
            number = signal.sigwait(_PASSED_ON | {signal.SIGCHLD})
            if number != signal.SIGCHLD and not reached_the_group(number):
                child.send_signal(number)
        return child.returncode, started, time.monotonic_ns() - start


def end_like(status: int) -> int:
    """Die of the signal that the program died of. Otherwise return the status to exit with."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core file would replace the program's
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
    os.kill(os.getpid(), -status)
    return 128 - status


@contextlib.contextmanager
def _witness() -> Iterator[Callable[[int], bool]]:
    """Tells whether a signal went to our whole process group, as Ctrl-C does: then the program has it already.

    A signal does not say where it was aimed, so a second process in the group is asked whether it got one too.
    """
    (questions, ask), (answers, answer) = os.pipe(), os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(ask)
            while question := os.read(questions, 1):
                time.sleep(0.02)  # a scheduler signals a job's processes one by one
                pending = question[0] in signal.sigpending()
                if pending:
                    signal.sigwait({question[0]})
                os.write(answer, bytes([pending]))
        finally:
            os._exit(0)
    os.close(questions)
    os.close(answer)

    def reached_the_group(number: int) -> bool:
        with contextlib.suppress(BrokenPipeError):
            os.write(ask, bytes([number]))
        return os.read(answers, 1) == b"\1"

    try:
        yield reached_the_group
    finally:
        os.close(ask)
        os.close(answers)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)


def parent_death_signal() -> Callable[[], object]:
    """SIGKILL cannot be passed on, so on Linux the program asks the kernel for one when we die."""
    if sys.platform != "linux":
        return lambda: None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(1, int(signal.SIGKILL))  # PR_SET_PDEATHSIG
