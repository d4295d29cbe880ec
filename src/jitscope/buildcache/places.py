"""Names an installed file by its package, and not by its path, so that another environment finds its own."""

from __future__ import annotations

import os
import re
import sysconfig
from functools import cache
from importlib.util import find_spec

_PYTHON = "Python's headers"
_IN_PACKAGE = re.compile(r"(?P<folder>/.*-packages/(?P<package>\w+))(?P<rest>/.*)?")
_PORTABLE = re.compile(r"<(?P<package>[^<>/]+)>(?P<rest>/.*)?")


def portable(path: str) -> str:
    """A path such as `<pybind11>/include/a.h`. If `local` would lead to another file, it stays as it is."""
    inside = _IN_PACKAGE.fullmatch(path)
    if inside and _is_folder_of(inside["folder"], inside["package"]):
        return f"<{inside['package']}>{inside['rest'] or ''}"
    pythons = _folder_of(_PYTHON)
    if pythons and f"{path}/".startswith(f"{pythons}/"):
        return f"<{_PYTHON}>{path.removeprefix(pythons)}"
    return path


def local(path: str) -> str:
    """Undo `portable`, for this process. The file of a package that is not installed gets a path that cannot exist."""
    named = _PORTABLE.fullmatch(path)
    if named is None:
        return path
    return (_folder_of(named["package"]) or os.devnull) + (named["rest"] or "")


@cache
def _is_folder_of(folder: str, package: str) -> bool:
    """A compiler, or the package itself, may have followed symbolic links."""
    found = _folder_of(package)
    return found is not None and os.path.realpath(found) == os.path.realpath(folder)


@cache
def _folder_of(package: str) -> str | None:
    if package == _PYTHON:
        return sysconfig.get_path("include")
    try:
        spec = find_spec(package)  # which imports nothing
    except ValueError:  # it has been imported, and has no spec
        return None
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return folders[0] if folders else None
