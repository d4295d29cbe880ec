"""Finds the line of the program, or of a library it uses, that called into a framework."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from functools import cache

from jitscope.recorder import traits


def callsite(past: str | None = None) -> tuple[str | None, int | None]:
    """The innermost line outside jitscope, the frameworks, the standard library, and the package or module `past`."""
    return next(_outside_lines(past), (None, None))


def calling_module() -> str | None:
    """The module whose code called the hooked function."""
    frame = sys._getframe().f_back
    while frame and is_within(frame.f_globals.get("__name__"), "jitscope"):
        frame = frame.f_back
    return frame.f_globals.get("__name__") if frame else None


def is_within(module: object, package: str | None) -> bool:
    """Whether a module's name is that of the package, or of a module in it."""
    return package is not None and f"{module}.".startswith(f"{package}.")


def own_callsite() -> tuple[str | None, int | None]:
    """The innermost line of the user's own code, past any installed library.

    If the whole program is installed, and was started by a console script, this is the same as `callsite`.
    """
    for file, line in _outside_lines():
        if not is_installed(file) and not _is_console_script(file):
            return file, line
    return callsite()


def is_installed(file: str) -> bool:
    """Whether the file is in site-packages or dist-packages."""
    return f"-packages{os.sep}" in file


def _outside_lines(past: str | None = None) -> Iterator[tuple[str, int]]:
    """The file and line of each frame that may be the user's, innermost first."""
    skipped = _skipped_packages()
    frame = sys._getframe().f_back
    while frame:
        module = frame.f_globals.get("__name__")
        file = frame.f_code.co_filename
        is_outside = isinstance(module, str) and module.partition(".")[0] not in skipped
        if is_outside and not is_within(module, past) and not _is_generated(file):
            yield file, frame.f_lineno
        frame = frame.f_back


@cache
def _skipped_packages() -> frozenset[str]:
    packages = {"jitscope", *sys.stdlib_module_names}
    for declared in traits.by_framework().values():
        packages.update(declared.packages)
    return frozenset(packages)


def _is_generated(file: str) -> bool:
    """Whether the code has no file, and was not typed by the user either: at a prompt, in a cell or after `-c`."""
    is_typed = file in ("<string>", "<stdin>") or "input-" in file
    return file.startswith("<") and not is_typed


def _is_console_script(file: str) -> bool:
    return os.path.basename(os.path.dirname(file)) == "bin"
