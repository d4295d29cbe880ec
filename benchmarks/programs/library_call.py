"""Prints the wall and CPU seconds of a library's import and of its first call, and a checksum of the result."""

import json
import sys
import time
from importlib import import_module

import numpy as np

if "--cache" in sys.argv:
    import jitscope

    jitscope.enable_cache()

data = np.random.default_rng(0).random((1000, 8))


def sparse_algebra(sparse):
    """Products, indexing, a reduction and a sort, in both of its compressed formats."""
    dense = np.where(data > 0.7, data, 0)
    total = 0.0
    for array in (sparse.COO.from_numpy(dense), sparse.GCXS.from_numpy(dense)):
        total += (array.T @ array).sum() + (array @ data[:8]).sum() + (array[10:500:3, 1:6] * array[0, 1:6]).sum()
        total += array[[3, 1, 4]].sum() + array.reshape((100, 80)).max(axis=0).sum() + sparse.sort(array)[:, -1].sum()
    return total


CALLS = {
    "stumpy": lambda library: library.stump(data[:, 0].copy(), 20)[:, 0],
    "pynndescent": lambda library: library.NNDescent(data, n_neighbors=10, random_state=0, n_jobs=1).neighbor_graph[1],
    "umap": lambda library: library.UMAP(
        n_epochs=11, init="random", compatibility_layout=True, random_state=0, n_jobs=1
    ).fit_transform(data[:200]),
    "sparse": sparse_algebra,
    "fast_hdbscan": lambda library: library.HDBSCAN(min_cluster_size=10).fit_predict(data[:, :2].copy()),
    "numbagg": lambda library: sum(
        function(data, window=5, axis=0)[5:] for function in (library.move_mean, library.move_std, library.move_sum)
    ),
}


def timed(part, function, argument):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(argument)
    printed.update({f"{part}_s": time.perf_counter() - wall, f"{part}_cpu_s": time.process_time() - cpu})
    return result


printed = {}
result = timed("call", CALLS[sys.argv[1]], timed("import", import_module, sys.argv[1]))
print(json.dumps(printed | {"checksum": float(np.sum(result))}))
