"""Seeded random programs, each changed several times over.

Every run gives the result of an uncached one, and hits if that very program has run before.
"""

import random
from typing import NamedTuple

import pytest

from numba_jobs import run_jobs

PROGRAMS, STEPS = 7, 6

# Ways for `f{n}` to use its constant and the function below it. Each is a module of its own.
LINKS = {
    "global": "K = {k}\n@{jit}\ndef f{n}(x):\n    return {below}(x) * 3 + K\n",
    "inlined": "@nb.njit(inline='always')\ndef f{n}(x):\n    return {below}(x) * 3 + {k}\n",
    "array": "A = np.array([0, {k}])\n@nb.njit(cache=True)\ndef f{n}(x):\n    return {below}(x) * 3 + A[1]\n",
    "closure": "def make(g, k):\n    return {jit}(lambda x: g(x) * 3 + k)\nf{n} = make({below}, {k})\n",
    "jitable": "@extending.register_jitable\ndef f{n}(x, k={k}):\n    return {below}(x) * 3 + k\n",
    "overload": """
T = dict(k={k})
def f{n}(x): pass
@extending.overload(f{n})
def _(x):
    k = T['k']
    return lambda x: {below}(x) * 3 + k
""",
    "intrinsic": """
@extending.intrinsic
def constant(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, {k})
f{n} = {jit}(lambda x: {below}(x) * 3 + constant())
""",
    "structref": """
from numba.experimental import structref
@structref.register
class PairType(types.StructRef): pass
class Pair(structref.StructRefProxy): pass
structref.define_proxy(Pair, PairType, ['x', 'k'])
extending.overload_method(PairType, 'total')(lambda self: lambda self: self.x * 3 + self.k)
f{n} = {jit}(lambda x: Pair({below}(x), {k}).total())
""",
    "recursion": """
@{jit}
def repeat(x, times):
    return x + {k} if times == 0 else repeat(x, times - 1) * 3
f{n} = nb.njit(lambda x: repeat({below}(x), 1))
""",
    "prange": """
@nb.njit(parallel=True)
def f{n}(x):
    below, total = {below}(x), 0
    for i in nb.prange(3):
        total += i + {k}
    return below * total
""",
    "cfunc": """
add = nb.cfunc('i8(i8)')(lambda x: x + {k})
f{n} = {jit}(lambda x: {below}(x) * 3 + add(0))
""",
    "jitclass": """
@nb.experimental.jitclass
class Adder:
    k: int
    def __init__(self): self.k = {k}
    def add(self, x): return x + self.k
f{n} = {jit}(lambda x: Adder().add({below}(x) * 3))
""",
    "ufunc": "add = nb.vectorize(lambda x: x + {k})\nf{n} = {jit}(lambda x: add({below}(x) * 3))\n",
    "generator": """
@{jit}
def count(x):
    yield x + {k}
f{n} = nb.njit(lambda x: next(count({below}(x) * 3)))
""",
}
# Complex division is one of Numba's shared helpers, so its last bits show which caller compiled it first.
DECORATORS = ["nb.njit()", "nb.njit(fastmath=True)", "nb.njit(error_model='numpy')", "nb.njit(boundscheck=True)"]
RIVAL = "extending.overload(math.fsum)(lambda x: lambda x: {value})\n"

CASE = """
import {rivals}
from link{last} import f{last}
divide = {jit}(lambda z: z / z)
@nb.njit
def kernel(x):
    z = f{last}(x) * 0 + x * (1.1 + 0.3j)
    return f{last}(x), z / z, math.fsum(x)
def run():
    calls = dict(divide=lambda: divide(1.1 + 0.3j), kernel=lambda: kernel(1))
    return sorted((name, calls[name]()) for name in {calls})
"""


class Program(NamedTuple):
    links: tuple
    constants: tuple
    decorators: tuple  # of each link, and last of `divide`
    rivals: tuple = ("one", "two")  # modules that overload one function, in the order of their imports
    calls: tuple = ("divide", "kernel")


def files_of(program, padding):
    files = {"link0": "f0 = nb.njit(lambda x: x)\n", "one": RIVAL.format(value=1), "two": RIVAL.format(value=2)}
    for n, (link, k, jit) in enumerate(zip(program.links, program.constants, program.decorators, strict=False), 1):
        start = "\n" * padding + f"from link{n - 1} import f{n - 1}\nUNUSED = {padding}\n"
        files[f"link{n}"] = start + LINKS[link].format(n=n, k=k, jit=jit, below=f"f{n - 1}")
    rivals, last = ", ".join(program.rivals), len(program.links)
    return files | {"case": CASE.format(rivals=rivals, last=last, jit=program.decorators[-1], calls=program.calls)}


def with_item(items, position, item):
    return (*items[:position], item, *items[position + 1 :])


def changed(program, generator):
    position = generator.randrange(len(program.links))
    decorators = with_item(program.decorators, generator.randrange(3), generator.choice(DECORATORS))
    return generator.choice(
        [
            program._replace(constants=with_item(program.constants, position, 1 - program.constants[position])),
            program._replace(links=with_item(program.links, position, generator.choice(list(LINKS)))),
            program._replace(decorators=decorators),
            program._replace(rivals=program.rivals[::-1]),
            program._replace(calls=program.calls[::-1]),
        ]
    )


def history(seed):
    """Each step is a program, and a number of empty lines, which must not matter. Some go back to an earlier one."""
    generator = random.Random(seed)
    links = tuple(list(LINKS)[(2 * seed + offset) % len(LINKS)] for offset in (0, 1))  # so that each kind is used
    programs = [Program(links, (0, 0), (*generator.choices(DECORATORS, k=2), "nb.njit(fastmath=True)"))]
    while len(programs) < STEPS - 1:
        programs.append(changed(programs[-1], generator))
    programs.append(generator.choice(programs))
    return [(program, generator.randrange(4)) for program in programs]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_cached_results_equal_uncached_ones(sandbox, seed):
    steps = history(seed)
    outcomes = run_jobs(sandbox, [(cache, files_of(*step), {}) for step in steps for cache in ("shared", None)])
    seen = set()
    for (program, _), cached, uncached in zip(steps, outcomes[::2], outcomes[1::2], strict=True):
        assert (cached["result"], cached["warnings"]) == (uncached["result"], []), program
        assert cached["result"].startswith("[('divide'")
        assert cached["cache"] in (("hit",) if program in seen else ("hit", "miss")), (program, cached["cause"])
        seen.add(program)
