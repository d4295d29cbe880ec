"""Prints the CPU seconds of a library's import and of its first use, and a checksum of the result.

Usage: python library_call.py LIBRARY [--cache]
"""

import json
import sys
import time
from importlib import import_module

import numpy as np

if "--cache" in sys.argv:
    import jitscope

    jitscope.enable_cache()

data = np.random.default_rng(0).random((1000, 8))
series = data[:, 0].copy()


def use_antropy(antropy):
    measures = antropy.sample_entropy, antropy.higuchi_fd, antropy.detrended_fluctuation
    return [measure(series) for measure in measures]


def use_awkward(awkward):
    """Its arrays and its builder in a jitted function."""
    import numba

    @numba.njit
    def row_sums(rows, builder):
        for row in rows:
            total = 0.0
            for value in row:
                total += value
            builder.real(total / len(row))
        return builder

    rows = awkward.unflatten(series, [100, 300, 600])
    return row_sums(rows, awkward.ArrayBuilder()).snapshot().to_numpy()


def use_clifford(clifford):
    """Its algebra, also in a jitted function."""
    import numba

    _, blades = clifford.Cl(3)
    first, second = blades["e1"] + 2 * blades["e2"], blades["e2"] + 3 * blades["e3"]
    rotate = numba.njit(lambda rotor, vector: (rotor * vector * ~rotor).normal())
    return (rotate(first * second, first) + (first ^ second) + (first | second) + first.inv()).value


def use_dcor(dcor):
    return [dcor.distance_correlation(series, data[:, 1].copy(), method=each) for each in ("avl", "mergesort")]


def use_fast_hdbscan(fast_hdbscan):
    return fast_hdbscan.HDBSCAN(min_cluster_size=10).fit_predict(data[:, :2].copy())


def use_librosa(librosa):
    sound = data.ravel().astype(np.float32)
    spectrum = np.abs(librosa.stft(sound))
    return [spectrum.sum(), librosa.zero_crossings(sound - 0.5).sum(), librosa.util.localmax(spectrum).sum()]


def use_numbagg(numbagg):
    windows = numbagg.move_mean, numbagg.move_std, numbagg.move_sum
    return sum(window(data, window=5, axis=0)[5:] for window in windows)


def use_pandas(pandas):
    frame = pandas.DataFrame(data)
    means = frame.rolling(10).mean(engine="numba")
    spans = frame.rolling(10).apply(lambda window: window.max() - window.min(), engine="numba", raw=True)
    totals = frame.groupby(np.arange(len(frame)) % 7).sum(engine="numba")
    return [each.sum().sum() for each in (means, spans, totals)]


def use_pynndescent(pynndescent):
    return pynndescent.NNDescent(data, n_neighbors=10, random_state=0, n_jobs=1).neighbor_graph[1]


def use_pyod(_):
    hbos, mad = import_module("pyod.models.hbos"), import_module("pyod.models.mad")
    return hbos.HBOS().fit(data).decision_scores_ + mad.MAD().fit(data[:, :1]).decision_scores_


def use_pytensor(pytensor):
    tensor = import_module("pytensor.tensor")
    matrix, vector = tensor.matrix(), tensor.vector()
    loss = tensor.log1p(tensor.exp(matrix @ vector)).sum() + (vector**2).mean()
    gradient = pytensor.function([matrix, vector], pytensor.grad(loss, vector), mode="NUMBA")
    return gradient(data, data[0])


def use_quantecon(quantecon):
    transitions = data[:8] / data[:8].sum(axis=1, keepdims=True)
    chain = quantecon.MarkovChain(transitions)
    return [
        chain.simulate(100, random_state=0).sum(),
        chain.stationary_distributions.max(),
        quantecon.gini_coefficient(series),
    ]


def use_sparse(sparse):
    """Products, indexing, a reduction and a sort, in both of its compressed formats."""
    dense = np.where(data > 0.7, data, 0)
    total = 0.0
    for array in (sparse.COO.from_numpy(dense), sparse.GCXS.from_numpy(dense)):
        total += (array.T @ array).sum() + (array @ data[:8]).sum() + (array[10:500:3, 1:6] * array[0, 1:6]).sum()
        total += array[[3, 1, 4]].sum() + array.reshape((100, 80)).max(axis=0).sum() + sparse.sort(array)[:, -1].sum()
    return total


def use_stumpy(stumpy):
    return stumpy.stump(series, 20)[:, 0]


def use_tslearn(_):
    metrics = import_module("tslearn.metrics")
    first, second = data[:50, :2], data[50:100, :2]
    return [metrics.dtw(first, second), metrics.soft_dtw(first, second), metrics.lcss(first, second)]


def use_umap(umap):
    model = umap.UMAP(n_epochs=11, init="random", compatibility_layout=True, random_state=0, n_jobs=1)
    return model.fit_transform(data[:200])


def timed(function, argument):
    start = time.process_time()
    result = function(argument)
    return result, time.process_time() - start


name = sys.argv[1]
library, import_s = timed(import_module, name)
result, call_s = timed(globals()[f"use_{name}"], library)
print(json.dumps({"import_s": import_s, "call_s": call_s, "checksum": float(np.sum(result))}))
