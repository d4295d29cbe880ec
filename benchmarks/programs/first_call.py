"""Calls a library twice. The first call minus the second is its build time, by a clock that is not jitscope's."""

import json
import sys
import time
from importlib import import_module

import numpy as np

import jitscope

library = import_module(sys.argv[1])
data = np.random.default_rng(0).random((1000, 8), dtype=np.float32)


def seconds() -> float:
    start = time.perf_counter()
    if sys.argv[1] == "stumpy":
        library.stump(data[:, 0].astype(float), 20)
    else:
        library.NNDescent(data, n_neighbors=10, random_state=0).query(data[:10])
    return time.perf_counter() - start


with jitscope.record() as recording:
    first = seconds()
with jitscope.record() as again:  # pynndescent compiles its search function anew for every index
    second = seconds()
builds = sum(build.total_s for build in recording.builds) - sum(build.total_s for build in again.builds)
other = sum(build.stages["other"] for build in recording.builds)
print(json.dumps({"clock_s": first - second, "builds_s": builds, "other_s": other}))
