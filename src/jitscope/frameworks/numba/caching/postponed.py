"""Puts off two parts of Numba's set-up that most hits do not need, until something does.

One is the import of SciPy's BLAS, which Numba does only to learn whether it can. Until then, we take it that an
installed SciPy works. The other is the compile of Numba's runtime library, of which stored code has its own copy.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import nrtdynmod, rtsys

from jitscope.buildcache import reporting
from jitscope.frameworks.numba.caching.switches import MEASURES

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.traces import Scopes
    from jitscope.recorder.hooks import Hooks

NO_BLAS = "SciPy is installed, but its BLAS cannot be imported"

_ASKER = "numba.np.arraymath"  # whose import sets `_HAVE_BLAS`
_BLAS_SYMBOLS = ("numba_x", "numba_ez_")  # how the names of Numba's ways into BLAS and LAPACK start
_STEP = "loading Numba's registries", "setup"

_is_blas_postponed = False


def install(scopes: Scopes, hooks: Hooks) -> None:
    def place_blas(module: Any, name: str) -> None:
        hooks.set(module, name, _lenient(getattr(module, name)))

    def place_runtime(cls: Any, name: str) -> None:
        compile_library = nrtdynmod.compile_nrt_functions

        @functools.wraps(compile_library)
        def postpone(context: Any) -> Callable[[], Any]:
            return functools.partial(compile_library, context)

        hooks.set(nrtdynmod, "compile_nrt_functions", postpone)
        hooks.set(cls, name, property(functools.partial(_runtime_library, scopes)))

    hooks.at("numba.np.linalg:ensure_blas", MEASURES, place_blas)
    hooks.at("numba.core.runtime.nrt:rtsys.__class__.library", MEASURES, place_runtime)


# BLAS


def _lenient(ensure_blas: Callable[[], None]) -> Callable[[], None]:
    @functools.wraps(ensure_blas)
    def ensure_unless_importing() -> None:
        global _is_blas_postponed
        is_importing = _ASKER in sys.modules and not hasattr(sys.modules[_ASKER], "_HAVE_BLAS")
        if is_importing and "scipy.linalg" not in sys.modules and _is_scipy_installed():
            _is_blas_postponed = True
        else:
            ensure_blas()

    return ensure_unless_importing


def _is_scipy_installed() -> bool:
    if "scipy" in sys.modules:
        return sys.modules["scipy"] is not None
    return importlib.util.find_spec("scipy") is not None


def lacks_blas_for(symbols: Iterable[str]) -> bool:
    """Whether code that needs these symbols would find no BLAS, for which Numba ends the process."""
    if not any(each.startswith(_BLAS_SYMBOLS) for each in symbols):
        return False
    import_blas()
    return not sys.modules[_ASKER]._HAVE_BLAS


def import_blas() -> bool:
    """Do the import if it was put off. Returns False if it failed, so that what was taken for granted is wrong."""
    global _is_blas_postponed
    if not _is_blas_postponed:
        return True
    _is_blas_postponed = False
    asker: Any = sys.modules[_ASKER]
    with reporting.step(*_STEP):
        asker._HAVE_BLAS = asker._check_blas()
    return bool(asker._HAVE_BLAS)


# The runtime library


def _runtime_library(scopes: Scopes, runtime: Any) -> Any:
    runtime._init_guard()
    if callable(runtime._library):
        with global_compiler_lock, scopes.unobserved(), reporting.step(*_STEP):
            if callable(runtime._library):
                runtime._library = runtime._library()
    return runtime._library


def compile_runtime() -> None:
    """Make its functions known to the execution engine, for code that lacks a copy."""
    if rtsys._init:
        _ = rtsys.library
