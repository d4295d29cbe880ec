"""Switches LLVM's pass timers on for each phase of a Numba compile, and logs their reports unparsed."""

from __future__ import annotations

import atexit
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
from numba.core import config

from jitscope.model.vocabulary import PASSES
from jitscope.recorder.log import line
from jitscope.recorder.values import without_locals

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_COLLECTION = "numba.misc.llvm_pass_timings:PassTimingsCollection"


@cache
def _silence_at_exit() -> None:
    """The old pass manager's timers never stop once started, and LLVM prints what they hold as the process ends."""
    atexit.register(llvm.report_and_reset_timings)


def install(session: Session, hooks: Hooks) -> None:
    def log(collection: Any, phase: str, text: str, elapsed: int | None) -> None:
        build = session.builds.current
        if build and text and session.passes.wanted:
            function = without_locals(collection._name.partition("(")[2][1:-2])  # from Library('name')
            event = line(
                "llvm",
                build=build.id,
                function=build.name if function.startswith("<numba.") else function,
                name=phase,
                text=text,
                elapsed=elapsed,
            )
            session.write(event, PASSES)

    last_timed = 0  # the id of a library's collection of timings

    @contextmanager
    def timed(collection: Any, phase: str, builder: Any) -> Iterator[None]:
        nonlocal last_timed
        # Each report walks every timer that the old pass manager has ever made, so drain only when it may have run.
        drain = builder is None or last_timed != id(collection)
        session.passes.aside(_start, builder, drain)
        last_timed = id(collection)
        start = monotonic_ns()
        try:
            yield
        finally:
            elapsed = monotonic_ns() - start
            session.passes.aside(lambda: log(collection, phase, _stop(builder), elapsed))

    def place(cls: Any, name: str) -> None:
        original = getattr(cls, name)

        def record(collection: Any, phase: str, *builder: Any) -> Any:
            frame = session.builds.frame
            is_wanted = session.passes.wanted and frame and frame.stage in ("optimize", "compile")
            if is_wanted and phase.startswith("Function"):
                # Numba runs its function passes on mere declarations too, which are most of the functions.
                function = sys._getframe(1).f_locals.get("func")
                is_wanted = not getattr(function, "is_declaration", False)
            if is_wanted and not config.LLVM_PASS_TIMINGS:
                return timed(collection, phase, builder[0] if builder else None)
            return original(collection, phase, *builder)

        hooks.set(cls, name, record)

    def appended(collection: Any, phase: str, timings: Any) -> None:
        """With NUMBA_LLVM_PASS_TIMINGS, the timers are the user's, and we take a copy."""
        log(collection, phase, timings.get_raw_data(), None)

    hooks.at(f"{_COLLECTION}.record", "LLVM's passes", place)
    hooks.at(f"{_COLLECTION}.record_legacy", "LLVM's machine-code passes", place, optional=True)
    hooks.wrap(f"{_COLLECTION}._append", "LLVM's passes under NUMBA_LLVM_PASS_TIMINGS", appended)


def _start(builder: Any, drain: bool) -> None:
    """Start the timers. `builder` is that of the new pass manager, or None for the old one."""
    _silence_at_exit()
    if drain:
        llvm.report_and_reset_timings()  # or what ran since the last phase would leak into this one
    if builder:
        builder.start_pass_timing()
    # With the flag left on, llvmlite 0.50 sets up a second set of timers, and lists each pass twice.
    llvm.set_time_passes(not builder)


def _stop(builder: Any) -> str:
    text: str = builder.finish_pass_timing() if builder else llvm.report_and_reset_timings()
    llvm.set_time_passes(False)
    return text
