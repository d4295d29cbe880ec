"""A build is a hit only if every cache on its way hit, and a miss on an unchanged kernel has a cause."""

import shutil

import loopy as lp
import pytest

from jitscope.frameworks.loopy.ordering import reordered, retransformed
from support import only, steps_of, with_id

PROGRAM = """
    import os
    import loopy as lp
    import numpy as np
    import pyopencl as cl
    from loopy.tools import LoopyKeyBuilder
    from pytools.persistent_dict import PersistentDict, WriteOncePersistentDict

    queue, RUN = cl.CommandQueue(cl.create_some_context(False)), os.environ["RUN"]
    options = {"key_builder": LoopyKeyBuilder(), "safe_sync": False}
    once, plain = WriteOncePersistentDict("once-v1", **options), PersistentDict("plain", **options)

    def run(name, cache=None, key=None, stores=True, statements="y[i] = 2*x[i]"):
        kernel = lp.make_kernel("{[i]: 0<=i<n}", statements, name=name, lang_version=(2018, 2))
        if cache is not None:
            key = key(kernel)
            try:
                kernel = cache[key]
            except KeyError:
                kernel = lp.split_iname(kernel, "i", 4)
                if stores:
                    cache[key] = kernel
        kernel.executor(queue.context)(queue, x=np.ones(8))

    run("steady", once, lambda kernel: kernel)
    run("varying", once, lambda kernel: (kernel, RUN), statements="y[i] = sin(x[i])")
    run("by_name", plain, lambda kernel: "by_name" + RUN)
    run("unstored", once, lambda kernel: kernel, stores=False)
    plain.get("a mesh, in run " + RUN)
    plain["a mesh, in run " + RUN] = [1, 2, 3]
    run("unrelated")
    run("shuffled", statements=["a[i] = x[i]", "b[i] = 2*x[i]"][:: 1 if RUN == "cold" else -1])
    run("edited", statements=["a[i] = x[i]", f"b[i] = {len(RUN)}*x[i]"][:: 1 if RUN == "cold" else -1])
    queue.finish()
"""


@pytest.fixture(scope="module")
def cold(shared):
    return shared.profile(PROGRAM, RUN="cold", PYTHONHASHSEED="0")


@pytest.fixture(scope="module")
def warm(shared, cold):
    return shared.profile(RUN="second", PYTHONHASHSEED="0")


def test_a_first_build_needs_no_cause(cold):
    assert {(build.cache, build.cause) for build in cold.builds} == {("miss", None)}
    assert len(cold.builds) == 7


@pytest.mark.parametrize(
    ("name", "cache", "cause"),
    [
        ("steady", "hit", None),
        ("unrelated", "hit", None),
        ("varying", "miss", "the cache `once` holds the same result, under a key with 'cold' in place of 'second'"),
        ("by_name", "miss", "the cache `plain` missed"),
        ("unstored", "miss", "the cache `once` missed, and its owner stored nothing in it"),
        ("shuffled", "miss", "the cache holds this kernel with its statements in another order"),
        ("edited", "miss", None),
    ],
)
def test_outcomes_and_causes(warm, name, cache, cause):
    build = only(warm.builds, name)
    assert (build.cache, build.cause) == (cache, cause)


def test_needless_misses_are_findings_with_their_own_fixes(warm):
    messages = {each.message.split("`")[1]: each.message for each in with_id(warm.findings, "cache-miss-unchanged")}
    assert sorted(messages) == ["shuffled", "varying"]
    assert "PYTHONHASHSEED" in messages["shuffled"]
    assert "out of that key" in messages["varying"]
    assert "the program's own transformations" in steps_of(only(warm.builds, "varying"))


def test_a_miss_in_pyopencls_or_pocls_cache_is_a_miss(sandbox):
    source = """
        import loopy as lp, numpy as np, pyopencl as cl
        queue = cl.CommandQueue(cl.create_some_context(False))
        kernel = lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", name="twice", lang_version=(2018, 2))
        kernel.executor(queue.context)(queue, x=np.ones(8))
    """
    sandbox.profile(source)
    shutil.rmtree(sandbox.folder / "cache/pocl")
    build = only(sandbox.profile().builds, "twice")
    assert (build.cache, build.cause) == ("miss", "the OpenCL driver had to compile it")

    for file in sandbox.folder.glob("cache/pytools/*pyopencl-invoker*"):
        file.unlink()
    build = only(sandbox.profile().builds, "twice")
    assert (build.cache, build.cause) == ("miss", "the cache `pyopencl-invoker-cache` missed")


def kernel(*statements, arguments=(...,), domain="{[i]: 0<=i<n}"):
    return lp.make_kernel(domain, list(statements), list(arguments), lang_version=(2018, 2))


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (["a[i] = x[i]", "b[i] = 2*x[i]"], ["b[i] = 2*x[i]", "a[i] = x[i]"], "statements"),
        (["u_0[i] = x[i]", "u_1[i] = x[i]"], ["u_1[i] = x[i]", "u_0[i] = x[i]"], "statements"),
        (
            ["<> t_0 = x[i]", "<> t_1 = z[i]", "a[i] = t_0"],
            ["<> t_0 = z[i]", "<> t_1 = x[i]", "a[i] = t_1"],
            "statements",
        ),
        (["a[i] = 2*x[i]", "b[i] = a[i]"], ["b[i] = 2*x[i]", "a[i] = b[i]"], "statements"),
        (["a[i] = 2*x[i]", "b[i] = a[i]"], ["b[i] = 3*x[i]", "a[i] = b[i]"], None),
        (["a[i] = 2*x[i]", "b[i] = -a[i]"], ["b[i] = 2*x[i]", "a[i] = -b[i]"], None),
        (["a[i] = x[i] + 2*z[i]"], ["a[i] = 2*z[i] + x[i]"], "terms"),
        (["a[i] = x[i] - z[i]"], ["a[i] = z[i] - x[i]"], None),
        (["a[i] = x[i] / z[i]"], ["a[i] = z[i] / x[i]"], None),
        (["a[i] = x[i]", "b[i] = 2*x[i]"], ["b[i] = 3*x[i]", "a[i] = x[i]"], None),
        (["a[i] = u_0[i]", "b[i] = u_1[i]"], ["a[i] = u_1[i]", "b[i] = u_0[i]"], None),
    ],
)
def test_only_another_order_counts_as_one(old, new, what):
    assert reordered(kernel(*old), kernel(*new)) == what


def test_the_same_statements_with_other_loop_transformations():
    copy, double = (kernel(f"a[i, j] = {gain}*x[i, j]", domain="{[i, j]: 0<=i,j<n}") for gain in (1, 2))
    by_rows = lp.split_iname(copy, "i", 4)
    assert retransformed(by_rows, lp.split_iname(copy, "j", 4))
    assert not retransformed(by_rows, lp.split_iname(double, "j", 4))
    assert not retransformed(by_rows, lp.split_iname(copy, "i", 4))


def test_arguments_in_another_order():
    x, z = (lp.GlobalArg(name, "float64", shape="n") for name in "xz")
    old, new = (kernel("a[i] = x[i]*z[i]", arguments=order) for order in ([x, z, ...], [z, x, ...]))
    assert reordered(old, new) == "arguments"
    assert reordered(old, kernel("a[i] = x[i]*z[i]", arguments=[z, x, ...], domain="{[i]: 1<=i<n}")) is None
