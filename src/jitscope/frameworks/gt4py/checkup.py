"""The test of GT4Py that `jitscope doctor` runs."""

from typing import Any

import numpy as np
from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval, stencil

Values: Any = Field[np.float64]


def checkup(x: Values) -> None:
    with computation(PARALLEL), interval(...):
        x = x + 1


def devices() -> list[str]:
    return []


def run_kernel() -> None:
    checkup.__annotations__.pop("return", None)  # GT4Py takes every annotation for a parameter's
    stencil("numpy", checkup)(np.zeros((1, 1, 1)))
