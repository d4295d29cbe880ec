"""The test of Numba that `jitscope doctor` runs."""

import llvmlite.binding
import numba


def devices() -> list[str]:
    return [f"{llvmlite.binding.get_host_cpu_name()} CPU, {numba.config.NUMBA_NUM_THREADS} threads"]


def run_kernel() -> None:
    numba.njit(lambda x: x + 1)(1)
