"""What cannot be timed or checked truthfully is refused, or gets a note."""

import asyncio
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jitscope
from jitscope import Case


def measure(*args, **options):
    return jitscope.measure(Case(*args, **options), max_time_s=0.02)


def test_a_coroutine_is_refused():
    with pytest.raises(jitscope.JitscopeError, match="does no work"):
        measure(lambda: asyncio.sleep(1))


def test_arguments_that_would_share_the_callers_data_are_refused():
    import jax

    field = np.arange(4.0).view(type("Field", (np.ndarray,), {}))
    field.interior = np.asarray(field)[1:-1]
    memory = SharedMemory(create=True, size=8)
    try:
        for value, why in ((field, "`interior`"), (memory, "other processes"), (jax.new_ref(0.0), "mutable")):
            with pytest.raises(jitscope.JitscopeError, match=f"`data`.*{why}"):
                measure(lambda data: None, args=(value,))
    finally:
        memory.unlink()


def test_a_list_outside_the_arguments_and_a_dropped_jax_result_get_notes():
    import jax

    assert "not restored" in measure([3, 1, 2].sort).notes[0]
    double, x = jax.jit(lambda x: x * 2), jax.numpy.ones(2)
    assert "no JAX array" in measure(lambda x: double(x) is None, args=(x,)).notes[0]
    assert not any("no JAX array" in note for note in measure(double, args=(x,)).notes)


def test_an_alias_survives_the_rebuilding_of_its_container():
    def kernel(state, weights):
        assert state["weights"] is weights
        state["steps"] += 1

    weights = np.ones(3)
    assert measure(kernel, args=({"weights": weights, "steps": 0}, weights)).restored == ["state"]


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


MATRIX = scipy.sparse.random(20, 20, 0.3, "csr", random_state=0)


@pytest.mark.parametrize(
    ("ours", "theirs", "status"),
    [
        (Slotted(2), Slotted(3), "wrong"),
        (Slotted(2), Slotted(2), "ok"),
        (np.ma.array([1, 1], mask=[0, 1]), np.ma.array([1, 1], mask=[1, 0]), "wrong"),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 3], mask=[0, 1]), "ok"),
        (pd.Series([1], ["a"]), pd.Series([1], ["b"]), "wrong"),
        (MATRIX @ MATRIX, scipy.sparse.coo_matrix(MATRIX.toarray() @ MATRIX.toarray()), "ok"),
        (MATRIX, MATRIX.T, "wrong"),
    ],
)
def test_results_are_compared_by_what_they_mean(ours, theirs, status):
    assert measure(lambda: ours, reference=lambda: theirs).status == status


def test_a_reference_may_return_the_argument_that_it_filled():
    def kernel(y, x):
        y[:] = 2 * x

    reference = lambda y, x: np.multiply(x, 2, out=y)  # noqa: E731
    assert measure(kernel, args=(np.zeros(3), np.ones(3)), reference=reference).status == "ok"


def test_compare_uses_one_clock_for_both(monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "portable")
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(cl.create_some_context(False), properties=cl.command_queue_properties.PROFILING_ENABLE)
    text = "kernel void one(global float *a) { a[get_global_id(0)] = 1; }"
    kernel, data = cl.Program(queue.context, text).build().one, pyopencl.array.zeros(queue, 8, "f4")
    wrapped = Case(lambda a: kernel(queue, a.shape, None, a.data), args=(data,))
    found = jitscope.compare(Case(jitscope.Source(text, "one", "opencl"), args=(data,)), wrapped, max_time_s=0.1)
    assert found.old.clock == found.new.clock == "host"


def test_a_loopy_kernel_for_c_is_timed_without_its_executor():
    import loopy as lp

    kernel = lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", target=lp.ExecutableCTarget(), lang_version=(2018, 2))
    arrays = {"x": np.ones(1000), "y": np.zeros(1000)}
    result = measure(kernel, args=(arrays,), reference=lambda given: given["y"].fill(2))
    assert result.status == "ok"
    assert not any("executor" in note for note in result.notes)
