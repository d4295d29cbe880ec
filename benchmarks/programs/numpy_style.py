"""Prints the CPU seconds of the first call of a function that is written in NumPy's style.

Usage: python numpy_style.py FUNCTION CONSTANT [--cache]
"""

import json
import sys
import time

import numba
import numpy as np

if "--cache" in sys.argv:
    import jitscope

    jitscope.enable_cache()

GAIN = float(sys.argv[2])


@numba.njit
def summary(samples, weights):
    centred = samples - np.mean(samples)
    scaled = np.clip(GAIN * centred / np.std(samples), -3.0, 3.0)
    order = np.argsort(scaled)
    spread = np.percentile(scaled, 90.0) - np.median(scaled)
    counts, edges = np.histogram(scaled, 10)
    steps = np.diff(np.cumsum(weights[order]))
    grid = np.interp(edges, np.sort(scaled), np.linspace(0.0, 1.0, len(scaled)))
    return spread + np.unique(counts).sum() + np.max(steps) + np.concatenate((grid, edges)).sum()


@numba.njit
def features(samples, weights):
    """Other work with the same operations."""
    ranks = np.argsort(weights)
    limited = np.clip(samples, 0.1, 0.9)
    counts, edges = np.histogram(limited, 10)
    curve = np.interp(edges, np.sort(limited), np.linspace(0.0, GAIN, len(limited)))
    growth = np.diff(np.cumsum(samples[ranks]))
    moments = np.mean(growth) + np.std(growth) + np.median(growth) + np.percentile(growth, 10.0)
    return moments + np.max(curve) + np.concatenate((edges, curve)).sum() + np.unique(counts).sum()


arguments = np.random.default_rng(0).random((2, 1000))
start = time.process_time()
result = globals()[sys.argv[1]](*arguments)
print(json.dumps({"call_s": time.process_time() - start, "checksum": result}))
