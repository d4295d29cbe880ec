"""Tells an exception in our own code from an interruption that belongs to the program."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]


def is_interruption(error: BaseException) -> bool:
    """Whether the exception is the program's own, such as Ctrl-C or what one of its signal handlers raised."""
    return not isinstance(error, Exception) or _is_from_signal_handler(error)


def describe_fault(error: BaseException) -> str:
    """The warning for an exception in our own code. The program's own interruptions are raised again."""
    if is_interruption(error):
        raise error
    where = ""
    trace = error.__traceback__
    while trace:
        where = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}"
        trace = trace.tb_next
    return (
        f"A jitscope hook raised {type(error).__name__}{where} ({str(error)[:200]}). The program went on, but "
        "some of its time may be missing, or its builds uncached. Please report this."
    )


def _is_from_signal_handler(error: BaseException) -> bool:
    handlers = [getattr(_signal.getsignal(number), "__code__", None) for number in _signal.valid_signals()]
    trace = error.__traceback__
    while trace:
        if any(trace.tb_frame.f_code is code for code in handlers):
            return True
        trace = trace.tb_next
    return False
