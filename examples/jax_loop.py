"""Keep compiles out of a JAX training loop.

$ python jax_loop.py

The last batch is shorter, so JAX compiles `step` again. `no_builds` names the argument whose shape changed.
"""

import jax
import numpy as np

import jitscope


@jax.jit
def step(weights, batch):
    return weights - 0.1 * (weights - batch.mean(axis=0))


def train(data, size=32):
    weights = step(jax.numpy.zeros(4), data[:size])  # the one build that is expected
    with jitscope.no_builds():
        for start in range(size, len(data), size):
            weights = step(weights, data[start : start + size])
    return weights


data = np.ones((100, 4), dtype=np.float32)
train(data[:96])
print("Whole batches: no builds in the loop.")
try:
    train(data)
except jitscope.JitscopeError as error:
    print(error)
