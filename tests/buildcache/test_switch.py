"""JITSCOPE_CACHE switches the cache on with no wrapper, through the start-up file that installing jitscope leaves."""

import sys
import sysconfig
from pathlib import Path

import pytest

from support import only, with_id

START_UP_FILE = Path(sysconfig.get_path("platlib"), "jitscope.pth")

KERNELS = """
    import numba

    @numba.njit
    def twice(x):
        return 2 * x

    def outcome():
        return twice(21), sum(twice.stats.cache_hits.values())
"""

MODULES = "import sys; print(*sorted(sys.modules))"


@pytest.fixture(scope="module")
def warm(shared):
    """A sandbox whose cache holds the app's build."""
    assert START_UP_FILE.exists(), "Install jitscope again, for its start-up file: pip install -e ."
    shared.write(KERNELS, "kernels.py")
    done = shared.python("import kernels; print(*kernels.outcome())", JITSCOPE_CACHE="1")
    assert (done.stdout, done.stderr) == ("42 0\n", "")
    return shared


def run(sandbox, source, value="1"):
    done = sandbox.call([sys.executable, "-c", source], JITSCOPE_CACHE=value)
    assert done.returncode == 0, done.stderr
    return done


def test_a_worker_that_is_spawned_hits(warm):
    source = "import kernels, multiprocessing as mp\nwith mp.get_context('spawn').Pool(1) as pool:\n"
    assert run(warm, source + "    print(*pool.apply(kernels.outcome))").stdout == "42 1\n"


def test_pytest_hits_and_warns_of_nothing(warm):
    warm.write("import kernels\ndef test_hit(): assert kernels.outcome() == (42, 1)", "test_app.py")
    command = [sys.executable, "-m", "pytest", "-W", "error", "-p", "jitscope.plugins.pytest_plugin", "test_app.py"]
    done = warm.call(command, JITSCOPE_CACHE="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_it_gets_along_with_enable_cache_and_a_second_reading(warm):
    again = f"import site; site.addsitedir({str(START_UP_FILE.parent)!r})"
    done = run(
        warm, f"{again}; import jitscope; jitscope.enable_cache(); import kernels; {again}; print(*kernels.outcome())"
    )
    assert (done.stdout, done.stderr) == ("42 1\n", "")


@pytest.mark.parametrize(("flags", "value"), [([], "1"), (["--cache"], "True"), (["--cache"], "0")])
def test_a_recorded_run_hits(warm, flags, value):
    assert only(warm.profile(None, *flags, JITSCOPE_CACHE=value).builds, "twice").cache == "hit"


def test_verify_still_builds_afresh(warm):
    done = warm.cli("cache", "verify", "app.py", JITSCOPE_CACHE="1")
    assert (done.returncode, "42 0\n" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("value", "is_on"), [("yes", True), (" ON ", True), ("", False), ("0", False), ("false", False), ("Off", False)]
)
def test_words_mean_what_they_say(sandbox, value, is_on):
    done = run(sandbox, "import pyopencl", value)
    assert (done.stderr, (sandbox.folder / "cache/jitscope").exists()) == ("", is_on)


def test_another_value_gets_one_message_where_it_matters(sandbox):
    assert run(sandbox, "pass", "builds").stderr == ""
    (message,) = run(sandbox, "import pyopencl, numba", "builds").stderr.splitlines()
    assert "JITSCOPE_CACHE='builds' is ignored" in message
    assert "JITSCOPE_CACHE_DIR" in message
    assert list(sandbox.folder.glob("**/jitscope")) == list(sandbox.folder.glob("builds")) == []
    assert len(with_id(sandbox.profile("import pyopencl", JITSCOPE_CACHE="builds").warnings, "bad-switch")) == 1


def test_a_process_with_no_cached_framework_loads_little_and_writes_nothing(sandbox):
    plain = set(sandbox.call([sys.executable, "-c", MODULES]).stdout.split())
    assert [name for name in plain if name.startswith("jitscope")] == []
    assert set(run(sandbox, MODULES, "0").stdout.split()) == plain
    added = set(run(sandbox, MODULES).stdout.split()) - plain
    assert {name for name in added if not name.startswith("jitscope")} <= {"__future__", *sys.builtin_module_names}
    assert added.isdisjoint({"jitscope.buildcache.runtime", "jitscope.recorder.session"})
    assert list(sandbox.folder.iterdir()) == []


@pytest.mark.parametrize("remains", [None, "", "def broken(:"])
def test_a_broken_install_costs_one_message(sandbox, remains):
    site = sandbox.folder / "site"
    site.mkdir()
    (site / START_UP_FILE.name).write_bytes(START_UP_FILE.read_bytes())
    if remains is not None:
        sandbox.write(remains, "site/jitscope/__init__.py")
    command = [sys.executable, "-S", "-c", "import site; site.addsitedir('site'); site.addsitedir('site'); print(1)"]
    done = sandbox.call(command, JITSCOPE_CACHE="1", PYTHONPATH="")
    (message,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, "jitscope does not load" in message) == (0, "1\n", True)
    assert sandbox.call(command).stderr == ""
