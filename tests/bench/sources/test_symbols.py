import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitscope.bench.sources.symbols import assign

HASH = r"_[0-9a-f]{8}"
words = st.text("ab1_-. nm", max_size=4) | st.text(max_size=120)
values = words | st.integers(-3, 12) | st.floats() | st.booleans() | st.none()


def symbol(benchmark, **params):
    (only,) = assign([(benchmark, params)])
    return only


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, "hdiff"),
        ({"variant": "blocked", "nx": 256, "dtype": "float32"}, "hdiff_blocked_nx256_float32"),
        ({"shift": -1, "alpha": 0.5, "eps": 1e-9}, "hdiff_shiftm1_alpha0p5_eps1em09"),
        ({"fast": True, "limit": None}, "hdiff_fastTrue_limitNone"),
        ({"tile": (32, 8), "dtype": np.float32, "n": np.int64(3)}, "hdiff_tile32x8_float32_n3"),
        ({"x1": 2, "order": "k_inner"}, "hdiff_x1_2_k_inner"),
    ],
)
def test_ordinary_cases_need_no_hash(params, expected):
    assert symbol("hdiff", **params) == expected


@pytest.mark.parametrize(
    ("name", "params", "start"),
    [
        ("f", {"flags": "-O3 -g"}, "f_flags_O3_g"),
        ("größe", {}, "groe"),
        ("_hidden", {}, "hidden"),
        ("排序", {"n": 1}, "n1"),
        ("2d", {}, "case_2d"),
        ("double", {}, "double"),
        ("dot", {}, "dot"),
        ("f", {"a": "x", "b": "y_z"}, "f_x_y_z"),
        ("f", {"n": "n1"}, "f_n1"),
    ],
)
def test_escaped_or_ambiguous_cases_get_a_hash(name, params, start):
    assert re.fullmatch(start + HASH, symbol(name, **params))


def test_long_symbols_are_cut_and_stay_apart():
    first, second = (symbol("f", text="x" * 200, n=n) for n in (1, 2))
    assert first != second
    assert len(first) == len(second) == 100
    assert symbol("x" * 100) == "x" * 100


def test_symbols_are_the_same_in_every_process(sandbox):
    script = """
        from jitscope.bench.sources.symbols import assign
        print(assign([("f", {"a": "x y", "b": object(), "c": lambda: 0, "d": set("abcdef")})]))
    """
    assert len({sandbox.python(script, PYTHONHASHSEED=seed).stdout for seed in "12"}) == 1


@given(st.lists(st.tuples(values, values), unique_by=repr, max_size=20))
def test_a_sweep_has_valid_unique_symbols_that_ignore_each_other(pairs):
    cases = [("f", {"n": first, "m": second}) for first, second in pairs]
    symbols = assign(cases)
    assert len(set(symbols)) == len(cases)
    assert symbols == [symbol(name, **params) for name, params in cases]
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", each) and "__" not in each for each in symbols)


def test_benchmarks_that_spell_the_same_symbol_are_told_apart():
    cases = [("sort_fast", {}), ("sort", {"kind": "fast"}), ("sort", {"kind": "slow"})]
    symbols = assign(cases)
    assert len(set(symbols)) == 3
    assert symbols[2] == "sort_slow"
    assert assign(cases[::-1]) == symbols[::-1]
    assert len(set(assign([("f", {"n": 1})] * 3))) == 3
