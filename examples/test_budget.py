"""Keep a test suite's builds in check.

$ pytest test_budget.py --jitscope
"""

import numba
import numpy as np
import pytest

import jitscope


@numba.njit
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


@pytest.mark.build_budget(builds=1)
def test_every_length_shares_one_build():
    for length in (1, 10, 100):
        assert total(np.ones(length)) == length


@pytest.mark.xfail(reason="each type is a build of its own; remove this line to see the message", strict=True)
@pytest.mark.build_budget(builds=1)
def test_every_type_shares_one_build():
    for dtype in (np.int32, np.float32):
        assert total(np.ones(10, dtype)) == 10


def test_speed(measure):
    values = np.ones(100_000)
    result = measure(jitscope.Case(total, args=(values,), bytes=values.nbytes, reference=np.sum), max_time_s=0.5)
    assert result.median_s < 0.1
