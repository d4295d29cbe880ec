"""Finds the line of the program, or of a library it uses, that called into a framework."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

_NOT_THE_USER = (
    frozenset({"jitscope", "numba", "pyopencl", "loopy", "pytools", "pytato", "dace", "gt4py"})
    | {"jax", "jaxlib", "torch", "triton", "cupy", "cupyx"}
    | sys.stdlib_module_names
)


def _frames() -> Iterator[tuple[str, int]]:
    frame = sys._getframe().f_back
    while frame:
        name, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
        generated = file.startswith("<") and file not in ("<string>", "<stdin>") and "input-" not in file
        if not generated and isinstance(name, str) and name.partition(".")[0] not in _NOT_THE_USER:
            yield file, frame.f_lineno
        frame = frame.f_back


def callsite() -> tuple[str | None, int | None]:
    return next(_frames(), (None, None))


def is_installed(file: str) -> bool:
    return f"-packages{os.sep}" in file


def own_callsite() -> tuple[str | None, int | None]:
    """Looks past installed libraries, unless the whole program is one, started by a console script."""
    own = (
        site for site in _frames() if not is_installed(site[0]) and os.path.basename(os.path.dirname(site[0])) != "bin"
    )
    return next(own, None) or callsite()


def called_at() -> str:
    """The end of a cause."""
    file, line = own_callsite()
    return f" (called at {os.path.basename(file)}:{line})" if file else ""
