"""Kernels that an installed library makes for the user, and kernels that are nearly the same."""

import pytest

from support import named, only, with_id

LIBRARY = """
    from dataclasses import dataclass
    import loopy as lp
    import pyopencl as cl

    def make(expression, name="result"):
        return lp.make_kernel("{[i]: 0<=i<n}", f"y[i] = {expression}", name=name, lang_version=(2018, 2))

    AT_IMPORT = make("x[i] + x[0]", "at_import")

    def run(kernel, queue, x):
        kernel.executor(queue.context)(queue, x=x)

    def evaluate(queue, expression, x, name="result"):
        run(make(expression, name), queue, x)

    @dataclass
    class Operator:
        queue: object
        body: str

        def __post_init__(self):
            cl.Program(self.queue.context, "__kernel void raw(__global float *x) {%s}" % self.body).build()
"""

PROGRAM = """
    import numpy as np
    import pyopencl as cl
    import library

    queue, x = cl.CommandQueue(cl.create_some_context(False)), np.ones(8)
    for expression in ("sqrt(x[i])", "x[i]*x[i]", "sin(x[i])"):
        library.evaluate(queue, expression, x)
    for _ in range(3):
        library.evaluate(queue, "-x[i]", x, "same")
    for gain in (0.5, 1.5, -2.5):
        library.evaluate(queue, f"{gain}*cos(x[i])", x, "scaled")
    library.run(library.AT_IMPORT, queue, x)
    for body in ("x[0] = sin(x[1]);", "x[0] = cos(x[1]);", "x[0] = tan(x[1]);"):
        library.Operator(queue, body)
    queue.finish()
"""


@pytest.fixture(scope="module")
def recording(shared):
    shared.write(LIBRARY, "site-packages/library.py")
    return shared.profile(PROGRAM, PYTHONPATH="site-packages")


@pytest.mark.parametrize(
    ("name", "text"),
    [("result", "queue, expression"), ("same", '"same"'), ("at_import", "AT_IMPORT"), ("raw", "library.Operator")],
)
def test_builds_and_kernels_are_at_the_users_line(recording, shared, name, text):
    rows = named(recording.builds, name) + named(recording.kernels, name)
    assert {(row.file, row.line) for row in rows} == {(str(shared.folder / "app.py"), shared.line_of(text))}


def test_only_equal_kernels_from_one_line_are_rebuilt(recording):
    assert [build.cause for name in ("result", "raw") for build in named(recording.builds, name)] == [None] * 6
    assert sorted(finding.id for finding in recording.findings) == ["rebuilt-every-call", "similar-kernels"]
    (finding,) = with_id(recording.findings, "rebuilt-every-call")
    assert finding.message.startswith("`same` was rebuilt on every call (3 times)")
    assert "A library builds it anew" in finding.message


def test_kernels_that_differ_in_a_constant_cost_all_but_the_first(recording, shared):
    (finding,) = with_id(recording.findings, "similar-kernels")
    assert finding.message.startswith("3 kernels (`scaled`) differ only in a constant (0.5, 1.5, -2.5).")
    assert finding.line == shared.line_of('"scaled"')
    assert finding.cost_s == pytest.approx(sum(build.total_s for build in named(recording.builds, "scaled")[1:]))


def test_the_kernels_of_one_line_share_a_row(recording, shared):
    report = shared.cli("report", "run.db").stdout
    builds = report.partition("\nBuilds")[2].partition("By step")[0]
    (row,) = [line for line in builds.splitlines() if line.startswith("result ")]
    assert row.split()[2] == "3"
    assert only(recording.builds, "at_import").cause is None
