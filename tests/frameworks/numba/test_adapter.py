"""Each kind of Numba function: its builds, stages and calls."""

import pytest

from support import named, only, steps_of, with_id

KINDS = """
    import time
    import numba as nb
    import numpy as np
    from numba.experimental import jitclass

    @nb.njit
    def callee(x):
        return np.sort(x)[0]

    @nb.njit
    def caller(x):
        return callee(x) + np.sum(x)

    @nb.njit(parallel=True)
    def spread(x):
        total = 0.0
        for i in nb.prange(len(x)):
            total += x[i]
        return total

    @nb.vectorize
    def lazy(a, b):
        return a + b

    @nb.vectorize(["f8(f8)", "f4(f4)"], target="parallel")
    def bare(a):
        return a * 2

    @nb.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)")
    def running(x, out):
        for i in range(len(x)):
            out[i] = x[i]

    @nb.guvectorize("(n)->(n)")
    def dynamic(x, out):
        out[0] = x[0]

    @nb.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)", target="parallel")
    def bare_general(x, out):
        out[0] = x[0]

    @nb.njit
    def generator():
        yield 1

    @nb.cfunc("f8(f8)")
    def pointer(x):
        return x

    @jitclass([("value", nb.float64)])
    class Bag:
        def __init__(self, value):
            self.value = value

        def grow(self, by):
            self.value += by

    @nb.stencil
    def smooth(a):
        return a[-1] + a[1]

    @nb.njit
    def waits():
        with nb.objmode():
            time.sleep(0.1)
            caller(x)

    class Labelled:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc(x, x)

    x = np.arange(8.0)
    start = time.perf_counter()
    caller(x)
    print(time.perf_counter() - start)
    bag = Bag(1.0)
    for _ in range(3):
        caller(x), spread(x), lazy(x, x), bare(x), running(x), dynamic(x, x.copy()), pointer.ctypes(1.0)
        bag.grow(1.0), bag.value, smooth(x), waits()
    list(generator()), lazy.reduce(x), lazy(Labelled(), 1)
    typed = nb.typed.List([1])
"""


@pytest.fixture(scope="module")
def kinds(shared_twin):
    return shared_twin.profile(KINDS)


@pytest.mark.parametrize(
    ("name", "builds"),
    [
        *[(name, 1) for name in ("caller", "callee", "spread", "lazy", "running", "dynamic", "pointer")],
        *[("Bag.__init__", 1), ("Bag.grow", 1), ("bare", 2), ("smooth", 3)],
    ],
)
def test_each_kind_is_a_build_split_into_stages(kinds, name, builds):
    found = named(kinds.builds, name)
    assert len(found) == builds
    for build in found:
        assert min(build.stages[stage] for stage in ("parse", "optimize", "codegen", "compile")) > 0
        assert {"LLVM optimisation", "LLVM machine code", "type inference"} <= set(steps_of(build))
        assert build.total_s == pytest.approx(sum(build.stages.values()))
        assert (build.framework, build.cache, build.failed) == ("numba", "off", False)
        assert build.file.endswith("app.py")


def test_numbas_own_helpers_are_rolled_into_the_users_function(kinds):
    internal = [build for build in kinds.builds if build.name.startswith("numba.")]
    assert all(build.file.endswith("app.py") for build in kinds.builds)
    assert internal
    assert all(build.name.startswith("numba.typed.") and build.parent is None for build in internal)


def test_a_callee_is_its_own_build_and_the_two_add_up_to_the_first_call(kinds, shared_twin):
    caller, callee = only(kinds.builds, "caller"), only(kinds.builds, "callee")
    assert (callee.parent, caller.line) == (caller.id, shared_twin.line_of("def caller") - 1)
    assert 0.9 < (caller.total_s + callee.total_s) / float(kinds.stdout) <= 1.001
    assert sum(build.stages["other"] for build in kinds.builds) < 0.05 * kinds.building_s


def test_calls_from_python_are_counted(kinds):
    calls = {kernel.name: kernel.calls for kernel in kinds.kernels if kernel.file.endswith("app.py")}
    assert calls == {
        **dict.fromkeys(["spread", "running", "dynamic", "Bag.grow", "smooth", "waits"], 3),
        "caller": 7,
        "lazy": 5,
        "Bag.__init__": 1,
        "bare": None,
        "pointer": None,
        "bare_general": None,
        "generator": None,
    }


@pytest.mark.parametrize("name", ["caller", "spread", "lazy", "dynamic", "smooth", "Bag.grow"])
def test_a_kernels_time_leaves_out_its_build(kinds, name):
    kernel = only(kinds.kernels, name)
    assert 0 < kernel.min_s <= kernel.median_s <= kernel.max_s <= kernel.total_s
    assert kernel.total_s < sum(build.total_s for build in named(kinds.builds, name)) / 2
    assert kernel.clock == "host"


def test_a_kernels_time_is_real_time(kinds):
    assert only(kinds.kernels, "waits").min_s >= 0.0999


def test_calls_that_cannot_be_seen_are_listed_as_untimed(kinds):
    assert [only(kinds.kernels, name).total_s for name in ("bare", "pointer", "generator")] == [None] * 3
    assert sorted(each.message for each in with_id(kinds.warnings, "untimed")) == [
        "Calls of `bare` and `bare_general` are not timed: it is a bare NumPy ufunc.",
        "Calls of `generator` are not timed: a generator works between calls.",
        "Calls of `pointer` are not timed: it is called through a C pointer.",
    ]


def test_a_stencil_called_from_python_is_rebuilt_on_every_call(kinds):
    (finding,) = with_id(kinds.findings, "rebuilt-every-call")
    assert "`smooth`" in finding.message
    assert "inside an @njit function" in finding.message


def test_errors_and_warnings_read_the_same(twin):
    twin.write("""
        import pickle, traceback
        import numba as nb

        @nb.njit
        def untypable(x):
            return x.missing

        @nb.njit("i8(i8)")
        def divide(x):
            return 1 // x

        @nb.njit(parallel=True)
        def serial(x):
            return x

        for call in (lambda: untypable(1), lambda: divide(0), lambda: divide("text"), lambda: nb.cfunc("i8()")(open)):
            try:
                call()
            except Exception:
                traceback.print_exc()
        print(serial(1), type(divide), sorted(vars(divide)), pickle.loads(pickle.dumps(divide))(1))
        nb.vectorize(untypable.py_func)(1)
    """)
    assert "TypingError" in twin.assert_transparent("app.py").stderr
    recording = twin.load()
    assert [build.failed for build in named(recording.builds, "untypable")] == [True, True]
    assert {kernel.name: kernel.calls for kernel in recording.kernels} == {"divide": 2, "serial": 1}


def test_nothing_of_the_programs_is_kept_alive(twin):
    twin.profile("""
        import gc, weakref
        import numba as nb, numpy as np

        kernel, array = nb.njit(lambda x: x[0]), np.ones(3)
        kernel(array), kernel(array)
        references = weakref.ref(kernel), weakref.ref(array)
        del kernel, array
        gc.collect()
        assert [each() for each in references] == [None, None]
    """)
