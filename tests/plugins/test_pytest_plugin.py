"""The plugin, in real pytest processes. A span outside any build is a build, and a quick one."""

import re
import sys

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:benchmark", "-p", "no:anyio"]
PYTEST += ["--assert=plain", "--tb=short"]  # both start and fail sooner

CONFTEST = """
    import time, jitscope, pytest

    def build(name, seconds=0.0):
        with jitscope.span(name):
            time.sleep(seconds)

    build("at_start")

    @pytest.fixture(scope="session")
    def model():
        build("for_all")

    @pytest.fixture
    def field(model):
        build("for_one")
        yield
        build("afterwards")
"""
PAYERS = """
    import subprocess, sys
    from conftest import build

    build("at_import")

    def test_first(field):
        build("slow", 0.3)

    def test_free(model):
        pass

    def test_child():
        subprocess.run([sys.executable, "-c", "import jitscope\\nwith jitscope.span('in_child'): pass"], check=True)

    def test_fails():
        build("twice\\x1b[31m"), build("twice\\x1b[31m")
        assert False
"""


def run(sandbox, source, *flags):
    sandbox.write(CONFTEST, "conftest.py")
    sandbox.write(source, "test_it.py")
    return sandbox.call([*PYTEST, *flags], COLUMNS="200")


def bill(output):
    """The builds under each payer."""
    found = {}
    for line in output[output.index("= jitscope: ") :].splitlines():
        if payer := re.fullmatch(r" {0,7}[\d.]+ \w?s  (.+): \d+ builds?", line):
            builds = found[payer[1]] = set()
        elif build := re.match(r" {8,}[\d.]+ \w?s  (.+) \(", line):
            builds.add(build[1])
    return found


def test_each_build_goes_to_whoever_needed_it(sandbox):
    done = run(sandbox, PAYERS, "--jitscope")
    assert done.returncode == 1
    assert "jitscope: 9 builds in" in done.stdout
    assert bill(done.stdout) == {
        "test_it.py::test_first": {"slow", "for_one", "afterwards"},
        "test_it.py::test_child": {"in_child"},
        "test_it.py::test_fails": {r"2 x twice\x1b[31m"},
        "session fixture model": {"for_all"},
        "collecting test_it.py": {"at_import"},
        "start-up, and between tests": {"at_start"},
    }
    assert next(iter(bill(done.stdout))) == "test_it.py::test_first"


def test_xdist_counts_each_workers_builds_once(sandbox):
    found = bill(run(sandbox, PAYERS, "--jitscope", "-n", "2").stdout)
    assert found["test_it.py::test_first"] == {"slow", "for_one", "afterwards"}
    assert found["test_it.py::test_child"] == {"in_child"}
    assert found["collecting test_it.py"] == {"2 x at_import"}
    assert found["start-up, and between tests"] == {"3 x at_start"}


def test_a_crashed_worker_is_reported(sandbox):
    done = run(sandbox, "import os\ndef test_it(): os._exit(1)", "--jitscope", "-n", "1", "--max-worker-restart=0")
    assert "Worker gw0 crashed, so its builds are missing" in done.stdout


def test_a_long_list_is_cut_unless_verbose(sandbox):
    source = """
        import pytest
        from conftest import build

        @pytest.mark.parametrize("n", range(30))
        def test_it(n):
            build(f"kernel{n}")
    """
    assert "21 more, with 21 builds; -v lists all" in run(sandbox, source, "--jitscope").stdout
    found = bill(run(sandbox, source, "--jitscope", "-vv").stdout)
    assert all(found[f"test_it.py::test_it[{n}]"] == {f"kernel{n}"} for n in range(30))


BUDGETS = """
    import os, unittest, pytest
    from conftest import build
    budget = pytest.mark.build_budget

    @budget(builds=2)
    def test_shared_fixtures_are_free(field):
        build("mine")

    @budget(1)
    def test_own_fixtures_count(field):
        build("mine")

    @budget(seconds=0.05)
    def test_slow():
        build("slow", 0.1)

    @budget(seconds=500, builds=1)
    def test_quick():
        build("quick")

    @budget(0)
    def test_own_failure():
        build("mine")
        raise KeyError("its own")

    @budget(0)
    def test_skipped():
        build("mine")
        pytest.skip()

    @budget(count=1)
    def test_wrong_name(): pass

    @budget(builds="2")
    def test_wrong_value(): pass

    @budget(0)
    class TestClass(unittest.TestCase):
        def test_method(self):
            build("mine")

    def test_unmarked():
        assert "JITSCOPE_LOGS" not in os.environ
"""


def test_budgets_in_an_xdist_worker(sandbox):
    done = run(sandbox, BUDGETS, "--strict-markers", "-n", "1")
    failed = dict(re.findall(r"^FAILED test_it.py::(\S+) - (.*)", done.stdout, re.MULTILINE))
    expected = {
        "test_own_fixtures_count": "2 builds, over its budget of 1",
        "test_slow": "of building, over its budget of 0.05 s",
        "test_own_failure": "KeyError",
        "test_wrong_name": "takes `builds` and `seconds`",
        "test_wrong_value": "needs a number",
        "TestClass::test_method": "1 build, over its budget of 0",
    }
    assert failed.keys() == expected.keys()
    assert all(expected[name] in message for name, message in failed.items())
    assert "3 passed, 1 skipped" in done.stdout


def test_the_cause_of_a_rebuild_survives_from_an_earlier_test(sandbox):
    source = """
        import numba, pytest

        def scaled(factor):
            return numba.njit(lambda x: x * factor)

        def test_first():
            scaled(2)(1)

        @pytest.mark.build_budget(0)
        def test_second():
            scaled(3)(1)
    """
    done = run(sandbox, source)
    assert "1 failed, 1 passed" in done.stdout
    cause = r"<lambda> \(numba, test_it.py:5\): function defined anew.*factor"
    assert re.search(rf"over its budget of 0:\n.*{cause}", done.stdout)


def test_measure(sandbox):
    source = """
        import jitscope, numpy as np, pytest

        @pytest.mark.build_budget(0)
        def test_measuring_is_outside_the_budget(measure):
            measure(jitscope.Case(jitscope.span("built")(lambda: None)), max_time_s=0.01)

        def test_sort(measure):
            data = np.random.default_rng(0).random(20_000)
            result = measure(jitscope.Case(np.ndarray.sort, args=(data,), bytes=data.nbytes), max_time_s=0.1)
            assert 0 < result.low_s <= result.median_s <= result.high_s and result.restored

        def test_wrong(measure):
            measure(jitscope.Case(np.sum, args=(np.ones(9),), reference=np.mean), max_time_s=0.1)
    """
    done = run(sandbox, source, "-n", "1", "--junitxml=out.xml")
    assert "1 failed, 2 passed" in done.stdout
    assert re.search(r"FAILED test_it.py::test_wrong.*reference", done.stdout)
    assert re.search(r"test_it.py::test_sort: .* \w?s \(.* to .*\), .* GB/s", done.stdout)
    assert '<property name="jitscope"' in (sandbox.folder / "out.xml").read_text()


def test_unused_it_loads_nothing_and_prints_nothing(sandbox):
    source = """
        import sys

        def test_it():
            ours = {name for name in sys.modules if name.startswith("jitscope")}
            assert ours == {"jitscope", "jitscope.plugins", "jitscope.plugins.pytest_plugin"}
    """
    sandbox.write(source, "test_it.py")
    done = sandbox.call(PYTEST)
    assert (done.returncode, "jitscope" in done.stdout) == (0, False), done.stdout
