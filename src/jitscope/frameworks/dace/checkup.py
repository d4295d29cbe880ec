"""The test of DaCe that `jitscope doctor` runs."""

import dace
import numpy as np


def devices() -> list[str]:
    return []


def run_kernel() -> None:
    sdfg = dace.SDFG("checkup")
    sdfg.add_array("x", [1], dace.float64)
    state = sdfg.add_state()
    tasklet = state.add_tasklet("one", set(), {"out"}, "out = 1")
    state.add_edge(tasklet, "out", state.add_write("x"), None, dace.Memlet("x[0]"))
    sdfg(x=np.zeros(1))
