"""One kernel with several parts, which this program runs one at a time and times on its own clock.

    kernel_parts.py numba|parallel|dace|short SECONDS|turns

A part's lines end in a comment with its number. Prints each part's seconds, and the seconds of a round of all parts.
"""

import json
import math
import sys
import time

import numpy as np
from turns import take_turns

SIZE = 1_000_000


def numba_kernel():
    from numba import njit

    @njit
    def inlined(a, b):
        for i in range(a.size):  # part 0
            b[i] = math.sqrt(a[i]) / (1 + a[i]) + math.log(1 + a[i])  # part 0

    @njit
    def recursive(a, depth):
        if depth:
            return recursive(a, depth - 1) + 1
        total = 0.0
        for x in a:  # part 1
            total += math.sin(x)  # part 1
        return total

    @njit
    def kernel(part, a, b, m):
        if part == 0:
            inlined(a, b)
        elif part == 1:
            b[0] = recursive(a, 3)
        elif part == 2:
            b[0] = np.sort(a[:100_000])[0]  # part 2
        else:
            b[0] = (m @ m)[0, 0]  # part 3

    return kernel, 4


def parallel_kernel():
    from numba import njit, prange

    @njit(parallel=True)
    def kernel(part, a, b, m):
        if part == 0:
            for i in prange(a.size):  # part 0
                b[i] = math.tan(a[i]) + math.sin(a[i])  # part 0
        else:
            for i in range(a.size):  # part 1
                b[i] = math.tan(a[i])  # part 1

    return kernel, 2


def dace_kernel():
    import dace

    @dace.program
    def nested(a: dace.float64[SIZE], b: dace.float64[SIZE]):
        b[:] = np.cos(a)  # part 1

    @dace.program
    def kernel(part: dace.int64, a: dace.float64[SIZE], b: dace.float64[SIZE], m: dace.float64[500, 500]):
        if part == 0:
            for i in dace.map[0:SIZE]:  # part 0
                b[i] = math.sin(a[i]) + math.exp(a[i])  # part 0
        elif part == 1:
            nested(a, b)  # part 1
        else:
            for i in range(1, SIZE):  # part 2
                b[i] = math.sqrt(b[i - 1] * b[i - 1] / 3 + a[i])  # part 2

    compiled = kernel.compile()
    return lambda part, a, b, m: compiled(part=part, a=a, b=b, m=m), 3


def short_kernel():
    """Calls of ten microseconds, where the cost of each call would show."""
    from numba import njit

    @njit
    def step(a, b):
        for i in range(1000):  # part 0
            b[i] = math.sin(a[i])  # part 0

    def kernel(part, a, b, m):
        for _ in range(1000):
            step(a, b)

    return kernel, 1


def time_parts(kernel, parts, arrays, duration_s):
    seconds, rounds = [0.0] * parts, 0
    while sum(seconds) < duration_s:
        rounds += 1
        for part in range(parts):
            start = time.perf_counter()
            kernel(part, *arrays)
            seconds[part] += time.perf_counter() - start
    print(json.dumps({"parts_s": seconds, "round_s": sum(seconds) / rounds}), flush=True)


def main():
    kind, duration = sys.argv[1:]
    kernel, parts = globals()[f"{kind}_kernel"]()
    random = np.random.default_rng(0)
    arrays = random.random(SIZE), np.zeros(SIZE), random.random((500, 500))
    kernel(0, *arrays)  # the build

    def two_rounds():
        for part in 2 * list(range(parts)):
            kernel(part, *arrays)

    if duration == "turns":
        take_turns(two_rounds)
    else:
        time_parts(kernel, parts, arrays, float(duration))


main()
