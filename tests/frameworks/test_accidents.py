"""Every accidental recompile gets the right cause."""

import pytest

import accidents
from support import Sandbox

ON_ANY_MACHINE = ("JAX", "TORCH", "TRITON", "NUMBA", "PYOPENCL")
CASES = [
    pytest.param(table, name, marks=[] if table in ON_ANY_MACHINE else [pytest.mark.gpu])
    for table in (*ON_ANY_MACHINE, "CUPY", "NUMBA_CUDA")
    for name in getattr(accidents, table)[1]
]


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    found = {}

    def of(table):
        if table not in found:
            found[table] = accidents.causes_in(Sandbox(tmp_path_factory.mktemp(table)), getattr(accidents, table))
        return found[table]

    return of


@pytest.mark.parametrize(("table", "name"), CASES)
def test_the_cause_names_what_changed(causes, table, name):
    assert getattr(accidents, table)[1][name][1] in causes(table)[name]
    assert ";" not in causes(table)[name].replace("; }", "")  # and nothing else
