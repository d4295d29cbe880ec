"""Every call gets the arguments as they were given, and the caller's own stay so."""

import collections
import dataclasses
import itertools
import threading

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import jitscope
from jitscope import Case, JitscopeError


def measure(kernel, *args):
    return jitscope.measure(Case(kernel, args), max_time_s=0.02)


def test_only_what_changes_is_restored_and_always_into_the_same_memory():
    data, weights, seen = np.arange(50_000.0)[::-1].copy(), np.ones(4), []

    def kernel(weights, data):
        seen.append((data[0], data.ctypes.data))
        data.sort()

    result = measure(kernel, weights, data)
    assert result.restored == ["data"]
    assert {first for first, _ in seen} == {49_999} and data[0] == 49_999
    assert len({address for _, address in seen[-len(result.samples_s) :]}) == 1
    assert {address % 4096 for _, address in seen} == {data.ctypes.data % 4096}


slices = st.builds(slice, st.none() | st.integers(0, 5), st.none() | st.integers(0, 6), st.sampled_from([1, 2, -1]))


@settings(max_examples=25)
@given(slices, slices, slices, st.booleans())
def test_views_overlap_as_the_originals_do(rows, columns, others, transposed):
    def views(base):
        return base[rows, columns], (base.T if transposed else base)[others]

    def kernel(first, second):
        first += 100
        return first.tolist(), second.tolist(), first.strides, second.strides

    base, seen = np.arange(36.0).reshape(6, 6), []
    expected = kernel(*views(base.copy()))
    jitscope.measure(Case(lambda a, b: seen.append(kernel(a, b)), views(base)), max_time_s=0.001)
    assert all(each == expected for each in seen)
    assert np.array_equal(base.ravel(), np.arange(36.0))


def test_of_two_views_only_the_written_one_is_named():
    base = np.zeros(100)
    assert measure(lambda even, odd: odd.fill(1), base[::2], base[1::2]).restored == ["odd"]


def test_aliases_stay_one_object_and_flags_are_kept():
    data, frozen = np.zeros(4), np.broadcast_to(np.arange(3), (5, 3))

    def kernel(a, b, frozen):
        assert a is b["a"] and a[0] == 0 and not frozen.flags.writeable and frozen.strides == (0, 8)
        a += 1

    assert measure(kernel, data, {"a": data}, frozen).restored == ["a", "b"]


def test_a_change_that_equality_cannot_see_is_found():
    assert measure(lambda x: np.negative(x, out=x), np.zeros(8)).restored == ["x"]
    assert measure(lambda x: x.sum(), np.full(8, np.nan)).restored == []


@dataclasses.dataclass
class State:
    field: np.ndarray
    step: int = 0


def advance(state):
    state.step += 1
    state.field += 1
    return state.step, state.field[0]


Pair = collections.namedtuple("Pair", "u v")
CHANGES = {
    "list": (lambda: [3, 1, 2], lambda x: x.pop()),
    "nested": (lambda: {"u": [np.zeros(3)]}, lambda x: np.add(x["u"][0], 1, out=x["u"][0])[0]),
    "rebound": (lambda: {"u": np.zeros(3)}, lambda x: x.update(u=x["u"] + 1) or x["u"][0]),
    "several": (lambda: [np.zeros(3), np.zeros(3)], lambda x: sum(np.add(each, 1, out=each)[0] for each in x)),
    "popped": (lambda: [np.zeros(3)], lambda x: np.add(x[0], 1, out=x[0])[0] + len(x.pop())),
    "swapped": (lambda: [np.zeros(3), np.ones(3)], lambda x: x.reverse() or x[0][0]),
    "namedtuple": (lambda: Pair(np.zeros(3), 1), lambda x: np.add(x.u, x.v, out=x.u)[0]),
    "dataclass": (lambda: State(np.zeros(3)), advance),
    "bytearray": (lambda: bytearray(b"abc"), lambda x: x.pop()),
    "random": (lambda: np.random.default_rng(0), lambda x: x.random()),
    "legacy random": (lambda: np.random.RandomState(0), lambda x: x.rand()),
    "sparse": (lambda: scipy.sparse.eye(3, format="csr"), lambda x: np.add(x.data, 1, out=x.data)[0]),
    "masked": (lambda: np.ma.zeros(3), lambda x: x.__setitem__(x.count() - 1, np.ma.masked) or x.count()),
    "objects": (lambda: np.array([[1], [2, 3]], object), lambda x: x[1].pop()),
    "records": (lambda: np.zeros(3, "i4,f8").view(np.recarray), lambda x: np.add(x.f1, 1, out=x.f1)[0]),
    "dates": (lambda: np.zeros(3, "M8[s]"), lambda x: np.add(x, np.timedelta64(1, "s"), out=x)[0]),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_other_values_are_restored(kind):
    make, change = CHANGES[kind]
    value, seen = make(), set()
    result = measure(lambda x: seen.add(change(x)), value)
    assert result.restored == ["x"]
    assert seen == {change(make())} == {change(value)}


@pytest.mark.parametrize("kind", CHANGES)
def test_untouched_values_are_not_restored(kind):
    assert measure(lambda x: None, CHANGES[kind][0]()).restored == []


def test_a_change_that_only_a_later_call_makes_starts_the_measurement_again():
    calls, seen = itertools.count(), []

    def kernel(x):
        seen.append(x[0])
        x += next(calls) > 2

    result = measure(kernel, np.zeros(3))
    assert result.restored == ["x"]
    assert set(seen[-len(result.samples_s) :]) == {0}


def test_the_caller_keeps_its_data_when_the_kernel_fails():
    data = np.zeros(3)
    with pytest.raises(ZeroDivisionError):
        measure(lambda x: x.fill(1) or 1 / 0, data)
    assert not data.any()


@pytest.mark.parametrize("value", [(each for each in [1]), {"lock": threading.Lock()}, memoryview(bytearray(3))])
def test_what_cannot_be_restored_is_named(value):
    with pytest.raises(JitscopeError, match=r"argument `stubborn`.* cannot be restored"):
        measure(lambda fine, stubborn: None, np.zeros(3), value)


def test_a_changed_array_that_is_no_argument_is_named():
    hidden = np.arange(9.0)[::-1].copy()
    assert any("`hidden`, which is not among its arguments" in note for note in measure(lambda: hidden.sort()).notes)
