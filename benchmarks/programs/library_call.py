"""Prints the seconds of a library's import and of its first call, and a checksum of the result."""

import json
import sys
import time
from importlib import import_module

import numpy as np

if "--cache" in sys.argv:
    import jitscope

    jitscope.enable_cache()

data = np.random.default_rng(0).random((1000, 8))
CALLS = {
    "stumpy": lambda library: library.stump(data[:, 0].copy(), 20)[:, 0],
    "pynndescent": lambda library: library.NNDescent(data, n_neighbors=10, random_state=0, n_jobs=1).neighbor_graph[1],
    "fast_hdbscan": lambda library: library.HDBSCAN(min_cluster_size=10).fit_predict(data[:, :2].copy()),
    "numbagg": lambda library: sum(
        function(data, window=5, axis=0)[5:] for function in (library.move_mean, library.move_std, library.move_sum)
    ),
}

start = time.perf_counter()
library = import_module(sys.argv[1])
imported = time.perf_counter()
result = CALLS[sys.argv[1]](library)
times = {"import_s": imported - start, "call_s": time.perf_counter() - imported}
print(json.dumps(times | {"checksum": float(np.sum(result))}))
