"""The build cache for Numba. docs/cache.md says what is tracked and what is refused."""

from __future__ import annotations

import itertools
import os
from typing import TYPE_CHECKING

import numba
from numba.core.bytecode import FunctionIdentity

from jitscope.frameworks import FRAMEWORKS
from jitscope.frameworks.numba.caching.compiles import Compiles

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    _number_functions_uniquely()
    os.register_at_fork(after_in_child=_number_functions_uniquely)
    (framework,) = (each for each in FRAMEWORKS if each.module == "numba")
    untested = None if framework.is_tested(numba.__version__) else f"Numba {numba.__version__} has not been tested"
    Compiles(runtime, hooks, untested)


def _number_functions_uniquely() -> None:
    """A symbol holds a number that counts from 1 in each process, and the linker merges symbols of equal name.

    Code from two processes could then call each other's closures of the same name.
    """
    FunctionIdentity._unique_ids = itertools.count(10**17 + int.from_bytes(os.urandom(7)))
