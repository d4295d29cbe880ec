"""A model of eight nested objects, each with three GT4Py stencils. Prints what making and first calling it took."""

import hashlib
import json
import time

import dace
import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import BACKWARD, FORWARD, PARALLEL, Field, computation, interval

# The stencils work in columns, on whole arrays. On a part of an array, GT4Py 1.1 with DaCe 2 writes out of bounds.
SHAPE = (24, 24, 10)


def diffuse(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(PARALLEL), interval(1, -1):
        b = a + RATE * (a[0, 0, 1] + a[0, 0, -1] - 2.0 * a)  # noqa: F841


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


def settle(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import RATE

    with computation(BACKWARD):
        with interval(-1, None):
            b = a
        with interval(0, -1):
            b = 0.75 * a + RATE * b[0, 0, 1]  # the benchmark edits this line


class Process:
    def __init__(self, rate, last=integrate):
        self.first, self.second, self.third = (
            gtscript.lazy_stencil("dace:cpu", definition, externals={"RATE": rate})
            for definition in (diffuse, limit, last)
        )
        self.work, self.more_work = np.zeros(SHAPE), np.zeros(SHAPE)

    @dace.method
    def __call__(self, field):
        self.first(field, self.work)
        self.second(self.work, self.more_work)
        self.third(self.more_work, field)


class Model:
    def __init__(self):
        self.processes = [Process(0.01 * (n + 1)) for n in range(7)] + [Process(0.08, last=settle)]

    @dace.method
    def step(self, field):
        for n in dace.unroll(range(8)):
            self.processes[n](field)


field = np.random.default_rng(0).random(SHAPE)
start, python_start = time.perf_counter(), time.process_time()
Model().step(field)
times = {"build": time.perf_counter() - start, "Python's part": time.process_time() - python_start}
print(json.dumps({"times": times, "bits": hashlib.sha256(field.tobytes()).hexdigest()}))
