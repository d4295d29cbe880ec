"""Seeded random programs, each edited several times over. A run hits exactly when it has been seen before."""

import random

import pytest

from numba_jobs import run_jobs

PROGRAMS, STEPS = 6, 7

# Ways for `f{n}` to use its constant and the function below it.
LINKS = [
    "K{n} = {k}\n@nb.njit\ndef f{n}(x):\n    return {below}(x) * 3 + K{n}\n",
    "@nb.njit(inline='always')\ndef f{n}(x):\n    return {below}(x) * 3 + {k}\n",
    "A{n} = np.array([0, {k}])\n@nb.njit(cache=True)\ndef f{n}(x):\n    return {below}(x) * 3 + A{n}[1]\n",
    "def make{n}(g, k):\n    return nb.njit(lambda x: g(x) * 3 + k)\nf{n} = make{n}({below}, {k})\n",
    "@extending.register_jitable\ndef f{n}(x, k={k}):\n    return {below}(x) * 3 + k\n",
    "T{n} = dict(k={k})\ndef f{n}(x): pass\n"
    "@extending.overload(f{n})\ndef _(x):\n    k = T{n}['k']\n    return lambda x: {below}(x) * 3 + k\n",
]


def files_of(links, constants, padding):
    lib = "\n" * padding + "f0 = nb.njit(lambda x: x)\n" + f"UNUSED = {padding}\n"
    for n, (link, k) in enumerate(zip(links, constants, strict=True), 1):
        lib += link.format(n=n, k=k, below=f"f{n - 1}")
    case = f"import lib\n@nb.njit\ndef kernel(x):\n    return lib.f{len(links)}(x)\ndef run(): return kernel(1)\n"
    return {"case": case, "lib": lib}


def history(seed):
    """Each step is the program's links and constants, which decide its result, and an edit that does not."""
    generator = random.Random(seed)
    links = generator.choices(LINKS, k=generator.randint(2, 3))
    constants = [0] * len(links)
    for _ in range(STEPS):
        yield tuple(links), tuple(constants), generator.randrange(4)
        position, action = generator.randrange(len(links)), generator.random()
        if action < 0.6:
            constants[position] = 1 - constants[position]
        elif action < 0.75:
            links[position] = generator.choice(LINKS)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_cached_results_equal_uncached_ones(sandbox, seed):
    steps = list(history(seed))
    outcomes = run_jobs(sandbox, [(cache, files_of(*step), {}) for step in steps for cache in ("shared", None)])
    seen = set()
    for (links, constants, _), cached, uncached in zip(steps, outcomes[::2], outcomes[1::2], strict=True):
        assert cached["result"] == uncached["result"]
        assert cached["result"].isdecimal()
        assert cached["cache"] == ("hit" if (links, constants) in seen else "miss"), cached["cause"]
        seen.add((links, constants))
