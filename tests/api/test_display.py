"""Results display in IPython wherever they came from, and whatever has been done to them since."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
from IPython.core.formatters import DisplayFormatter

import jitscope

SWEEP = Path(__file__).parents[1] / "store/format-1/sweep.db"
WAYS = ["record", "load", "cases", "measure", "compare.old", "compare.new"]


@pytest.fixture(scope="module")
def results():
    with jitscope.record() as recorded, jitscope.span("a stage"):
        pass
    loaded = jitscope.load(SWEEP)
    case = jitscope.Case(sorted, args=(range(100),))
    compared = jitscope.compare(case, case, max_time_s=0.01)
    found = [recorded, loaded, loaded.cases[0], jitscope.measure(case, max_time_s=0.01), compared.old, compared.new]
    return dict(zip(WAYS, found, strict=True))


def displayed(result):
    return DisplayFormatter().format(result)[0]


@pytest.mark.parametrize("way", WAYS)
def test_a_result_and_its_copies_display_alike(results, way):
    result = results[way]
    shown = displayed(result)
    assert "<table" in shown["text/html"]
    assert ("a stage" if way == "record" else "median") in shown["text/plain"]
    assert shown["text/plain"] != repr(result)
    for other in (copy.copy(result), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert displayed(other) == shown


def test_a_changed_case_displays(results):
    assert "renamed" in displayed(replace(results["measure"], name="renamed"))["text/html"]


def test_a_pickle_displays_in_a_process_that_has_imported_nothing(results, sandbox):
    (sandbox.folder / "results.pickle").write_bytes(pickle.dumps(list(results.values())))
    done = sandbox.python("""
        import pickle
        with open("results.pickle", "rb") as file:
            print(sum("<table" in result._repr_html_() for result in pickle.load(file)))
    """)
    assert int(done.stdout) == len(WAYS)
