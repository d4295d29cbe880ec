"""Numba's own helpers have entries, so an edit or a new function compiles only itself."""

import json
import sys

import pytest

PROGRAM = """
    import json, sys
    import jitscope
    jitscope.enable_cache()
    import numba as nb, numpy as np
    from numba.core import event
    %s

    @nb.njit(%s)
    def kernel(a):
        return %s

    with event.install_recorder("numba:compile") as recorder:
        result = kernel(np.arange(6.0))
    compiled = [each.data["dispatcher"].py_func.__name__ for _, each in recorder.buffer if each.is_start]
    print(json.dumps([result, compiled, "scipy.linalg" in sys.modules]))
"""


def run(sandbox, body, options="", above=""):
    """The result, the names of the functions that were compiled, and whether SciPy's BLAS was imported."""
    done = sandbox.python(PROGRAM % (above, options, body))
    assert done.stderr == ""
    return json.loads(done.stdout)


def test_an_edit_compiles_only_the_edited_function(sandbox):
    _, compiled, _ = run(sandbox, "np.cumsum(np.ones_like(a) + a).max() + 1")
    assert len(compiled) > 3
    assert run(sandbox, "np.cumsum(np.ones_like(a) + a).max() + 2")[:2] == [23, ["kernel"]]
    listing = sandbox.cli("cache", "explain").stdout.splitlines()
    assert (listing[0].startswith("kernel("), len(listing)) == (True, 3)
    assert listing[-1].endswith("helpers of the compiler's own")


def test_a_helper_is_compiled_again_for_a_caller_with_other_options(sandbox):
    run(sandbox, "np.cumsum(a)[-1]")
    result, compiled, _ = run(sandbox, "np.cumsum(a)[-1]", options="fastmath=True")
    assert (result, len(compiled) > 1) == (15, True)


def test_a_stored_helper_sees_a_change_to_an_overload_that_it_uses(sandbox):
    above = "import operator; nb.extending.overload(operator.lt)(%s)"
    compare = "lambda x, y: (lambda x, y: %s) if x == y == nb.complex128 else None"
    body = "(1j, 1) < (2j, 1)"
    results = [run(sandbox, body, above=above % (compare % answer))[0] for answer in (True, False, True)]
    assert results == [True, False, True]


def test_a_helper_that_is_compiled_under_a_passing_setting_is_not_stored(sandbox):
    above = """
    def peek(a): pass
    @nb.extending.overload(peek)
    def _(a):
        nb.config.BOUNDSCHECK = 1
        context = nb.core.registry.cpu_target.typing_context
        context.resolve_function_type(context.resolve_value_type(np.cumsum), (a,), {})
        nb.config.BOUNDSCHECK = None
        return lambda a: 0
    """
    run(sandbox, "peek(a)", above=above)
    assert not any(b"cumsum" in entry.read_bytes() for entry in sandbox.folder.rglob("*.entry"))


def test_a_hit_imports_blas_only_if_its_code_calls_it(sandbox):
    run(sandbox, "a.sum()")
    run(sandbox, "a @ a")
    assert run(sandbox, "a.sum()") == [15, [], False]
    assert run(sandbox, "a @ a") == [55, [], True]


@pytest.mark.parametrize("call", ["np.dot(a, a)", "np.linalg.solve(np.eye(6), a)[0]"])
def test_stored_code_that_needs_blas_raises_once_that_no_longer_imports(sandbox, call):
    run(sandbox, call)
    sandbox.write("__version__ = '1.99.0'", "scipy/__init__.py")
    done = sandbox.call([sys.executable, "app.py"])
    assert (done.returncode, "is required for linear algebra" in done.stderr) == (1, True), done.stderr


def test_a_scipy_that_does_not_import_is_no_fault(sandbox):
    sandbox.write("__version__ = '1.99.0'", "scipy/__init__.py")
    runs = [run(sandbox, "np.correlate(a, a)[0]") for _ in range(2)]
    assert [result for result, _, _ in runs] == [55, 55]


@pytest.mark.parametrize(
    ("items", "total"),
    [("table", 3), ("table.keys()", 3), ("table.values()", 30), ("dict(table.items())", 3), ("typed", 7)],
)
def test_a_loop_over_a_typed_container_hits_and_so_do_its_helpers(sandbox, items, total):
    above = f"""
    @nb.njit(inline="always")
    def loop():
        table, typed, total = {{1: 10, 2: 20}}, nb.typed.List([3, 4]), 0
        for each in {items}:
            total += each
        return total
    """
    run(sandbox, "loop()", above=above)
    assert run(sandbox, "loop()", above=above)[:2] == [total, []]
    assert run(sandbox, "loop() + 1", above=above)[:2] == [total + 1, ["kernel"]]
