"""Four GT4Py stencils that are called from Python. Prints the time from the first definition to the last result."""

import json
import time

import numpy as np
from gt4py import storage
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import FORWARD, PARALLEL, Field, computation, interval

BACKEND = "gt:cpu_ifirst"
SHAPE = (24, 24, 10)


@gtscript.function
def laplacian(a):
    return a[1, 0, 0] + a[-1, 0, 0] + a[0, 1, 0] + a[0, -1, 0] - 4.0 * a


def diffuse(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(PARALLEL), interval(...):
        curvature = laplacian(a)
        b = a - RATE * laplacian(curvature)  # noqa: F841


def limit(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(PARALLEL), interval(...):
        flux = a[1, 0, 0] - a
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


def main():
    a = storage.from_array(np.sin(np.arange(np.prod(SHAPE))).reshape(SHAPE), backend=BACKEND)
    b = storage.zeros(SHAPE, backend=BACKEND)
    start = time.perf_counter()
    stencils = [
        gtscript.stencil(BACKEND, definition, externals={"RATE": rate})
        for definition, rate in ((diffuse, 0.01), (limit, 0.01), (integrate, 0.01), (diffuse, 0.02))
    ]
    for stencil in stencils:
        stencil(a, b, origin=(2, 2, 0), domain=(20, 20, 10))
        a, b = b, a
    print(json.dumps({"ready_s": time.perf_counter() - start, "checksum": float(a.sum())}))


main()
