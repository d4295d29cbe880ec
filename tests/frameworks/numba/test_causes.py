"""Why Numba built something again, and what its cache did."""

import pytest

from support import Sandbox, named, only, with_id

RECOMPILES = """
    import numba as nb
    import numpy as np

    def each(name, *values):
        space = {}
        exec(f"def {name}(field, scale=1): return 0", space)
        kernel = nb.njit(space[name])
        for value in values:
            kernel(*value)

    grid = np.ones((4, 4))
    frozen = grid.copy()
    frozen.flags.writeable = False
    each("order", [grid], [np.asfortranarray(grid)])
    each("strided", [grid[0]], [grid[:, 0]])
    each("dtype", [grid], [grid.astype("f4")])
    each("rank", [grid], [np.ones((2, 2, 2))])
    each("readonly", [grid], [frozen])
    each("default", [1], [1, 1])
    each("tuples", [(1, 2)], [(1, 2, 3)])
    each("nothing", [None], ["text"])
    each("nearest", [grid, 1], [1, 1.5], [grid, 1j])

    def make(rate):
        @nb.njit
        def scaled(x):
            return x * rate
        return scaled

    each("function", [make(1)], [make(1)])
    make(2)(1), make(3)(1)

    def step():
        @nb.njit
        def inner():
            return 1
        inner()

    for _ in range(4):
        step()

    def plain(x):
        return x

    nb.njit(plain)(1), nb.njit(fastmath=True)(plain)(1)

    @nb.vectorize
    def ufunc(x):
        return x

    ufunc(1), ufunc(1.5), ufunc(1j)

    @nb.njit(["f4(f4)", "f8(f8)", "i8(i8)"])
    def declared(x):
        return x

    def over(table):
        return nb.njit(lambda: table[0])

    over(np.zeros(2))(), over(np.ones(2))()

    @nb.njit
    def literal(n):
        return nb.literally(n)

    literal(1), literal(2)

    @nb.njit
    def same_literal(n):
        return nb.literally(n)

    same_literal(1), same_literal(1)
"""


@pytest.fixture(scope="module")
def recompiles(tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("causes")).profile(RECOMPILES)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("order", "argument `field`: C order became Fortran order"),
        ("strided", "argument `field`: contiguous became non-contiguous"),
        ("dtype", "argument `field`: float64 became float32"),
        ("rank", "argument `field`: 2-dimensional became 3-dimensional"),
        ("readonly", "argument `field`: writable became read-only"),
        ("default", "argument `scale`: left at its default (1) became int64"),
        ("tuples", "argument `field`: a tuple of 2 became a tuple of 3"),
        ("nothing", "argument `field`: None became str"),
        ("nearest", "argument `scale`: int64 became complex128"),
        ("function", "argument `field`: function `make.scaled` is a new object each time"),
        ("make.scaled", "function defined anew on each call, and the value of `rate` changed from 2 to 3"),
        ("step.inner", "function defined anew on each call"),
        ("plain", "compiled again with other options: `fastmath` changed from unset to True"),
        ("ufunc", "argument `x`: float64 became complex128"),
        ("declared", "another declared signature (argument `x`: float64 became int64)"),
        ("same_literal", "an argument has to be a literal, so every call from Python starts a compile"),
        ("literal", "argument `n`: the constant 1 became the constant 2"),
    ],
)
def test_the_cause_of_a_recompile(recompiles, name, cause):
    first, *_, last = named(recompiles.builds, name)
    assert (first.cause, last.cause) == (None, cause)


def test_a_function_defined_anew_is_one_kernel_unless_its_closure_differs(recompiles):
    assert only(recompiles.kernels, "step.inner").calls == 4
    assert [kernel.calls for kernel in named(recompiles.kernels, "make.scaled")] == [1, 1]
    assert [kernel.calls for kernel in named(recompiles.kernels, "over.<lambda>")] == [1, 1]


def test_advice_fits_the_case(recompiles):
    messages = [finding.message for finding in recompiles.findings]
    assert "drop those that you do not need" in next(each for each in messages if each.startswith("`declared` was"))
    assert not [each for each in with_id(recompiles.findings, "never-cached") if each.file == "<string>"]


def test_repeated_builds_become_findings_with_their_cost(recompiles):
    (finding,) = with_id(recompiles.findings, "rebuilt-every-call")
    first, *again = named(recompiles.builds, "step.inner")
    assert finding.cost_s == pytest.approx(sum(build.total_s - build.stages["setup"] for build in again))
    assert (finding.file, finding.line) == (first.file, first.line)
    assert {"`nearest`", "`ufunc`"} <= {each.message.split()[0] for each in with_id(recompiles.findings, "recompiled")}


CACHED = """
    import ctypes
    import numba as nb
    import numpy as np

    @nb.njit
    def helper(x):
        return x

    @nb.njit(cache=True)
    def kept(x):
        return helper(x)

    def make(function):
        @nb.njit(cache=True)
        def closed(x):
            return function(x)
        return closed

    @nb.njit(cache=True)
    def takes(function):
        return function(1)

    cosine = ctypes.CDLL(None).cos
    cosine.argtypes, cosine.restype = [ctypes.c_double], ctypes.c_double

    @nb.njit(cache=True)
    def foreign(x):
        return cosine(x)

    @nb.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)", cache=True)
    def gufunc(x, out):
        out[0] = x[0]

    @nb.cfunc("f8(f8)", cache=True)
    def pointer(x):
        return x

    kept(1), make(nb.njit(lambda x: x))(1), takes(nb.njit(lambda x: x)), foreign(1.0)
"""


def test_cache_hits_misses_refusals_and_their_causes(sandbox):
    cold, warm = sandbox.profile(CACHED), sandbox.profile()
    for name in ("kept", "gufunc", "pointer"):
        assert (only(cold.builds, name).cache, only(cold.builds, name).cause) == ("miss", None)
        hit = only(warm.builds, name)
        assert (hit.cache, hit.stages["compile"], hit.stages["optimize"]) == ("hit", 0, 0)
        assert hit.stages["load"] > 0
    assert warm.builds[0].stages["setup"] > 0
    assert not any("`helper`" in finding.message for finding in cold.findings)

    assert only(warm.builds, "foreign").cache == "refused"
    assert any("`foreign`" in each.message and "ctypes" in each.message for each in warm.findings)

    assert with_id(cold.findings, "cache-miss-unchanged") == []
    assert sorted(each.message.split()[0] for each in with_id(warm.findings, "cache-miss-unchanged")) == [
        "`make.closed`",
        "`takes`",
    ]
    assert "closure variable `function` is a jitted function" in only(warm.builds, "make.closed").cause

    edited = sandbox.profile(CACHED + "    # a comment")
    assert only(edited.builds, "kept").cause == "app.py or Numba changed since it was cached"
