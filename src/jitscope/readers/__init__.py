"""Other tools' files, told apart by content. docs/compiler-reports.md describes the formats."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from jitscope.model.errors import JitscopeError
from jitscope.model.records import Capture, Notice
from jitscope.readers import gcc, llvm, nvcc, time_trace
from jitscope.readers.reading import Reading, add_up
from jitscope.readers.text import decode

# Every reader sees the whole text, since one build log can hold the reports of several compilers.
_READERS: dict[str, Callable[[str], Reading | None]] = {
    "LLVM -time-passes or clang -ftime-report": llvm.read,
    "clang -ftime-trace": time_trace.read,
    "GCC -ftime-report": gcc.read,
    "nvcc --time": nvcc.read,
}


def read(path: Path) -> Capture:
    """Add up all the reports in a file. Raises `JitscopeError` if it holds none."""
    text = _text_of(path)
    found = {form: reading for form, reader in _READERS.items() if (reading := reader(text))}
    if not found:
        raise _unrecognised(path, "it holds no report that jitscope knows" if text.strip() else "it is empty")
    totals = [reading.wall_s for reading in found.values() if reading.wall_s is not None]
    return Capture(
        command=[path.name],
        wall_s=sum(totals) if len(totals) == len(found) else None,
        passes=add_up(row for reading in found.values() for row in reading.passes),
        warnings=[_cut_off(path, form) for form, reading in found.items() if not reading.complete],
    )


def _text_of(path: Path) -> str:
    if path.is_dir():
        raise _unrecognised(path, "it is a folder")
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise JitscopeError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def _unrecognised(path: Path, reason: str) -> JitscopeError:
    return JitscopeError(
        f"{path} is not a jitscope recording or a compiler's timing report: {reason}. "
        f"Expected a file made by `jitscope run`, or the output of one of: {', '.join(_READERS)}."
    )


def _cut_off(path: Path, form: str) -> Notice:
    return Notice(
        id="cut-off-report",
        message=f"A report from {form} in {path.name} is cut off or damaged, so only the rows that are there were "
        "counted. Save the compiler's whole output; in a parallel build, use ninja or `make -O` to keep reports apart.",
    )
