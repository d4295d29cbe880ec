"""The test of Loopy that `jitscope doctor` runs. It uses the C target, which needs no OpenCL driver."""

import loopy as lp
import numpy as np


def devices() -> list[str]:
    return []


def run_kernel() -> None:
    kernel = lp.make_kernel(
        "{[i]: 0<=i<n}",
        "y[i] = 2*x[i]",
        name="checkup",
        target=lp.ExecutableCTarget(),
        lang_version=(2018, 2),
    )
    kernel.executor()(x=np.ones(4))
