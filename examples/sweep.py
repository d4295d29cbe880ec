"""A benchmark over sizes and types.

$ jitscope bench sweep.py -o before.db
$ jitscope bench sweep.py -o after.db
$ jitscope diff before.db after.db --fail-over 10%

The kernel changes `y`, so jitscope restores it before every call.
"""

import numpy as np

import jitscope

AXPY = """
#include <stdint.h>
void axpy(double a, const REAL *x, REAL *y, int64_t n) {
    for (int64_t i = 0; i < n; i++) y[i] += (REAL)a * x[i];
}
"""


def in_numpy(a, x, y, n):
    y += a * x


@jitscope.benchmark(n=[10_000, 1_000_000], dtype=["float32", "float64"])
def axpy(n, dtype):
    x, y = (np.random.default_rng(seed).random(n, dtype=dtype) for seed in (0, 1))
    text = AXPY.replace("REAL", "float" if dtype == "float32" else "double")
    kernel = jitscope.Source(text, entry="axpy", language="c")
    return jitscope.Case(kernel, args=(2.0, x, y, n), flops=2 * n, bytes=3 * x.nbytes, reference=in_numpy)
