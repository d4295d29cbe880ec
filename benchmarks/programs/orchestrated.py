"""Twelve GT4Py stencils in one `dace.method`. Prints the time of the first call, and a checksum."""

import json
import time

import dace
import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import FORWARD, PARALLEL, Field, computation, interval

# The stencils work in columns, on whole arrays. On a part of an array, GT4Py 1.1 with DaCe 2 writes out of bounds.
SHAPE = (24, 24, 10)


@gtscript.function
def laplacian(a):
    return a[0, 0, 1] + a[0, 0, -1] - 2.0 * a


def diffuse(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(PARALLEL), interval(1, -1):
        b = a + RATE * laplacian(a)  # noqa: F841


def limit(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(PARALLEL), interval(0, -1):
        flux = a[0, 0, 1] - a
        if flux * a > 0:
            flux = 0.0
        b = a + RATE * flux  # noqa: F841


def integrate(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(FORWARD):
        with interval(0, 1):
            b = a
        with interval(1, None):
            b = a + RATE * b[0, 0, -1]


class Model:
    def __init__(self):
        self.stencils = [
            gtscript.lazy_stencil("dace:cpu", definition, externals={"RATE": 0.01 * (n + 1)}, name=f"stencil_{n}")
            for n, definition in enumerate([diffuse, limit, integrate] * 4)
        ]
        self.work = np.zeros(SHAPE)

    @dace.method
    def step(self, field):
        for n in dace.unroll(range(6)):
            self.stencils[2 * n](field, self.work)
            self.stencils[2 * n + 1](self.work, field)


model, field = Model(), np.random.default_rng(0).random(SHAPE)
start = time.perf_counter()
model.step(field)
print(json.dumps({"first_call_s": time.perf_counter() - start, "checksum": field.sum()}))
