"""Counting loop iterations, against brute force."""

from itertools import product

import islpy as isl
from hypothesis import given
from hypothesis import strategies as st

from jitscope.frameworks.loopy import points

SMALL = st.integers(-3, 3)


def count(text, **values):
    return points.count(points.fix_parameters(isl.Set(text), values))


@given(st.integers(0, 9), st.lists(st.tuples(SMALL, SMALL, SMALL, st.integers(-9, 9)), max_size=3), st.integers(1, 3))
def test_counts_equal_brute_force(n, cuts, stride):
    conditions = "".join(f" and {a}*i + {b}*j + {c}*k >= {d}" for a, b, c, d in cuts)
    inside = [
        j % stride == 0 and all(a * i + b * j + c * k >= d for a, b, c, d in cuts)
        for i, j, k in product(range(n), repeat=3)
    ]
    assert count(f"[n] -> {{[i,j,k]: 0 <= i,j,k < n and j mod {stride} = 0{conditions}}}", n=n) == (sum(inside), True)


def test_huge_boxes_tiles_and_strides_are_exact():
    assert count("[n] -> {[i,j,k]: 0 <= i,j,k < n}", n=10**7) == (10**21, True)
    assert count("[n] -> {[o,i]: 0 <= i < 16 and 0 <= 16o + i < n}", n=10**9 + 3) == (10**9 + 3, True)
    assert count("[n] -> {[i,j]: 0 <= i,j < n and i mod 2 = 0 and j mod 2 = 0}", n=10**6) == (25 * 10**10, True)


def test_a_huge_triangle_is_a_marked_upper_bound():
    assert count("[n] -> {[i,j]: 0 <= j <= i < n}", n=10**6) == (10**12, False)
