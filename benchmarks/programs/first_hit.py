"""Prints the seconds of the first call of a small Numba program, or of stumpy's, and a checksum. The cache is on.

Usage: python first_hit.py one-function|stumpy
"""

import json
import sys
import time

import numpy as np

import jitscope

jitscope.enable_cache()

import numba  # noqa: E402


@numba.njit
def smooth(series, width):
    return np.array([series[start : start + width].mean() for start in range(len(series) - width)])


def use_stumpy(series, width):
    return stumpy.stump(series, width)[:, 0]


if sys.argv[1] == "stumpy":
    import stumpy

function = {"one-function": smooth, "stumpy": use_stumpy}[sys.argv[1]]
series = np.random.default_rng(0).random(1000)
start = time.perf_counter()
result = function(series, 20)
print(json.dumps({"seconds": {"builds": time.perf_counter() - start}, "checksum": float(result.sum())}))
