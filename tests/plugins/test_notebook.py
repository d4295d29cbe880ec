"""The magic and the displays, in a real kernel."""

import json

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "plain": """
import jitscope
with jitscope.record() as plain:
    with jitscope.span("<b>$x$</b>"):
        display(plain)
plain""",
    "measured": "jitscope.measure(jitscope.Case(sorted, args=(range(100),)), max_time_s=0.1)",
    "listed": "[plain]",
    "load": "%load_ext jitscope",
    "magic": """%%jitscope --passes -o "my report.html" kept

import inspect, numba
@numba.njit
def twice(x):
    return 2 * x
print(twice(4))
twice(21)""",
    "after": "print(twice(1), kept.builds[0].line, bool(kept.passes), inspect.getsource(twice.py_func).split()[0])",
    "failing": "%%jitscope\nwith jitscope.span('before'):\n    pass\n1 / 0",
    "bad option": "%%jitscope --wrong\nprint('ran')",
    "bad name": "%%jitscope report.html\nprint('ran')",
    "bad output": "%%jitscope -o mine.txt\nprint('ran')",
    "many": "%%jitscope\nfor i in range(2000):\n    with jitscope.span(f'stage {i}'):\n        pass",
}


@pytest.fixture(scope="module")
def outputs(shared):
    shared.write("mine", "mine.txt")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    client = NotebookClient(notebook, allow_errors=True, timeout=600, startup_timeout=300)
    client.execute(cwd=shared.folder, env=shared.env(IPYTHONDIR=str(shared.folder / "ipython")))
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


def test_a_recording_displays_itself_without_the_extension(outputs):
    under_way, finished = (output.data for output in outputs["plain"])
    assert under_way == {"text/plain": "<jitscope recording: under way>"}
    assert "&lt;b&gt;$x$&lt;/b&gt;" in finished["text/html"]
    assert "Wall time" in finished["text/plain"]
    assert outputs["listed"][0].data["text/plain"].startswith("[<jitscope recording: 1 builds")


def test_a_measurement_displays_itself(outputs):
    (output,) = outputs["measured"]
    for text in output.data.values():
        assert all(word in text for word in ("sorted", "median", "interval"))
    assert "<svg" in output.data["text/html"]


def test_the_magic_shows_output_report_and_result(outputs, shared):
    assert outputs["load"] == []
    printed, report, result = outputs["magic"]
    assert (printed.text, result.data["text/plain"]) == ("8\n", "42")
    for expected in ("twice", "In[5]:4", "never-cached", "Passes", "Kernels"):
        assert expected in report.data["text/html"]
    assert "Timeline" in (shared.folder / "my report.html").read_text()


def test_the_cell_runs_as_any_other(outputs):
    assert "".join(output.text for output in outputs["after"]) == "2 4 True @numba.njit\n"


def test_a_failing_cell_fails_and_still_has_its_report(outputs):
    report, error = outputs["failing"]
    assert "before" in report.data["text/html"]
    assert error.ename == "ZeroDivisionError"


@pytest.mark.parametrize(
    ("cell", "phrase"), [("bad option", "--wrong"), ("bad name", "-o FILE"), ("bad output", "not an earlier report")]
)
def test_bad_options_get_one_message_before_the_cell_runs(outputs, cell, phrase):
    (output,) = outputs[cell]
    assert phrase in output.text
    assert len(output.text.splitlines()) == 1


def test_a_report_adds_only_kilobytes(outputs):
    assert "1,993 more" in outputs["many"][0].data["text/html"]
    assert max(len(json.dumps(each)) for each in outputs.values()) < 50_000
