"""Puts off the import of SciPy's BLAS, which takes about half of Numba's set-up, until something needs it.

Numba imports it only to learn whether it can. Until then, we take it that an installed SciPy works.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import reporting
from jitscope.frameworks.numba.caching.switches import MEASURES

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

FAILURE = "SciPy is installed, but its BLAS cannot be imported"

_ASKER = "numba.np.arraymath"  # whose import sets `_HAVE_BLAS`
_ROUTINES = ("numba_xx", "numba_ez_", "numba_raw_")  # how the symbols of Numba's ways into BLAS and LAPACK start

_is_put_off = False


def put_off(hooks: Hooks) -> None:
    def place(module: Any, name: str) -> None:
        hooks.set(module, name, _lenient(getattr(module, name)))

    hooks.at("numba.np.linalg:ensure_blas", MEASURES, place)


def _lenient(ensure_blas: Callable[[], None]) -> Callable[[], None]:
    @functools.wraps(ensure_blas)
    def ensure_unless_importing() -> None:
        global _is_put_off
        is_importing = _ASKER in sys.modules and not hasattr(sys.modules[_ASKER], "_HAVE_BLAS")
        if is_importing and "scipy.linalg" not in sys.modules and _is_scipy_installed():
            _is_put_off = True
        else:
            ensure_blas()

    return ensure_unless_importing


def _is_scipy_installed() -> bool:
    if "scipy" in sys.modules:
        return sys.modules["scipy"] is not None
    return importlib.util.find_spec("scipy") is not None


def is_used_by(symbols: Iterable[str]) -> bool:
    return any(each.startswith(_ROUTINES) for each in symbols)


def catch_up() -> bool:
    """Do the import if it was put off. Returns False if it failed, so that what was taken for granted is wrong."""
    global _is_put_off
    if not _is_put_off:
        return True
    _is_put_off = False
    asker: Any = sys.modules[_ASKER]
    with reporting.step("loading Numba's registries", "setup"):
        asker._HAVE_BLAS = asker._check_blas()
    return bool(asker._HAVE_BLAS)
