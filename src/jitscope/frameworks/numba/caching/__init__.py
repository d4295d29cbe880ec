"""The build cache for Numba. docs/cache.md says what is tracked and what is refused.

A *helper* is a function that Numba compiles for its own purposes during a build, such as an overload's implementation.
It has no entry of its own, and is stored inside its caller's code.
"""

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
    Compiles(runtime, _version_refusal()).install(hooks)


def _version_refusal() -> str | None:
    (framework,) = (each for each in FRAMEWORKS if each.module == "numba")
    if framework.is_tested(numba.__version__):
        return None
    return f"Numba {numba.__version__} has not been tested"


def _number_functions_uniquely() -> None:
    """Have this process number its functions from a random start.

    A symbol holds that number, which counts from 1 in each process, and the linker merges symbols of equal name. Code
    from two processes could then call each other's closures of the same name.
    """
    FunctionIdentity._unique_ids = itertools.count(10**17 + int.from_bytes(os.urandom(7)))
