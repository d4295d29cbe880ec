"""Each program in examples/, run as its docstring says."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from support import named, only, with_id

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(sandbox):
    shutil.copytree(EXAMPLES, sandbox.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", ".*"))

    def output(*words):
        done = sandbox.call([sys.executable, *words], JITSCOPE_CACHE_DIR=str(sandbox.folder / "builds"))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return output


def test_every_example_is_run_here():
    source = Path(__file__).read_text()
    assert [path.name for path in EXAMPLES.glob("*.py") if f'"{path.name}"' not in source] == []


def test_solver(example, sandbox):
    assert example("-m", "jitscope", "run", "-o", "run.db", "solver.py").split() == ["25.0"] * 3
    recording = sandbox.load()
    assert (len(named(recording.builds, "relax")), only(recording.kernels, "relax").calls) == (3, 150)
    (finding,) = with_id(recording.findings, "recompiled")
    assert "float64 became float32" in finding.message


def test_sweep(example, sandbox):
    example("-m", "jitscope", "bench", "sweep.py", "--max-time", "0.1", "-o", "run.db")
    cases = sandbox.load().cases
    assert [(case.status, len(case.restored)) for case in cases] == [("ok", 1)] * 4
    assert cases[-1].median_s > 5 * cases[0].median_s


def test_compare(example):
    assert "Selecting the median is faster" in example("compare.py")


def test_jax_loop(example):
    output = example("jax_loop.py")
    assert output.startswith("Whole batches: no builds in the loop.\n1 build inside `no_builds()`")
    assert re.search(r"jax_loop.py:\d+: `step`.*`batch`", output)


def test_budget(example):
    output = example("-m", "pytest", "test_budget.py", "--jitscope", "-p", "no:hypothesispytest")
    assert "2 passed, 1 xfailed" in output
    assert "test_every_type_shares_one_build: 2 builds" in output
    assert "argument `values`: float64 became int32" in output
    assert "test_speed: total" in output


def test_cached(example):
    runs = [example("cached.py"), example("cached.py"), example("cached.py", "1.62")]
    found = [re.match(r"(\S+) m\nfallen: (\w+)", each).groups() for each in runs]
    assert found == [("19.62", "miss"), ("19.62", "hit"), ("3.24", "miss")]
    assert "GRAVITY" in runs[2]
