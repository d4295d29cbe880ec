"""The size of Numba's thread pool, which follows the number of cores. It is an input only of the builds that read it.

Parallel code asks the pool as it runs. A read of `numba.config.NUMBA_NUM_THREADS` in jitted code is a question like any
other. That leaves what Numba's own functions read, which nothing observes.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

from numba.core import config
from numba.np.ufunc import parallel

from jitscope.recorder.values import cells_of

CONSTANTS = frozenset({"NUMBA_NUM_THREADS", "NUMBA_DEFAULT_NUM_THREADS", "NUM_THREADS"})  # of `config` and `parallel`
NAMES = CONSTANTS | {"get_thread_count", "get_num_threads", "set_num_threads"}  # by which running code can learn it


def limit_in(function: Any) -> str:
    """What to add to a function's token. `set_num_threads` and its implementation are compiled with the limit."""
    is_pools = type(function) is FunctionType and function.__globals__ is vars(parallel)
    if is_pools and "snt_check" in function.__code__.co_names:
        return f" up to {cells_of(parallel.snt_check)['NUMBA_NUM_THREADS']} threads"
    return ""


def tells_count(function: Any) -> bool:
    return any(
        function is each for each in (parallel.get_thread_count, parallel.get_num_threads, parallel.set_num_threads)
    )


def counts() -> tuple[int, ...]:
    return config.NUMBA_NUM_THREADS, config.NUMBA_DEFAULT_NUM_THREADS, parallel.NUM_THREADS
