"""Finds the line of the program, or of a library it uses, that called into a framework."""

from __future__ import annotations

import os
import sys

_NOT_THE_USER = (
    frozenset({"jitscope", "numba", "pyopencl", "loopy", "pytools", "pytato", "dace", "gt4py"})
    | {"jax", "jaxlib", "torch", "triton", "cupy", "cupyx"}
    | sys.stdlib_module_names
)


def callsite() -> tuple[str | None, int | None]:
    frame = sys._getframe().f_back
    while frame:
        name, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
        generated = file.startswith("<") and file not in ("<string>", "<stdin>") and "input-" not in file
        if not generated and isinstance(name, str) and name.partition(".")[0] not in _NOT_THE_USER:
            return file, frame.f_lineno
        frame = frame.f_back
    return None, None


def called_at() -> str:
    """The end of a cause."""
    file, line = callsite()
    return f" (called at {os.path.basename(file)}:{line})" if file else ""
