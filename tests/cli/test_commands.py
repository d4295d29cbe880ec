"""The commands, as a newcomer meets them."""

import json
import sys

import pytest

from support import Sandbox, with_id

PROGRAM = "import numba\nprint(numba.njit(lambda x: x + 1)(1))\n"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("cli"))
    sandbox.write(PROGRAM)
    sandbox.cli("run", "--", "true")
    sandbox.done = sandbox.cli("run", "app.py")
    return sandbox


def assert_refused(done, *phrases):
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr
    assert all(phrase in done.stderr for phrase in phrases), done.stderr


def test_run_prints_its_summary_to_standard_error(recorded):
    assert recorded.done.stdout == "2\n"
    for expected in ("Wall time", "Builds", "Kernels", "<lambda> app.py:2", "never-cached", "Recording: .jitscope/"):
        assert expected in recorded.done.stderr


def test_report_opens_the_newest_recording(recorded):
    assert len(list((recorded.folder / ".jitscope").glob("*.db"))) == 2
    report = recorded.cli("report")
    assert "<lambda>" in report.stdout
    assert report.stdout in recorded.done.stderr


def test_json_has_every_documented_key(recorded):
    report = json.loads(recorded.cli("report", "--format", "json").stdout)
    keys = {
        "processes": "pid host rank complete",
        "builds": "id name framework file line rank total_s stages cache cause",
        "kernels": "name framework rank calls total_s min_s median_s max_s clock flops bytes footprint_bytes estimated",
        "findings": "id message cost_s file line",
    }
    for table, names in keys.items():
        assert set(names.split()) <= set(report[table][0])
        assert not any(name.startswith("_") for name in report[table][0])
    assert (report["format"], report["passes"], report["cases"], report["warnings"]) == (2, [], [], [])
    assert list(report["builds"][0]["stages"]) == ["setup", "parse", "optimize", "codegen", "compile", "load", "other"]
    assert report["wall_s"] == pytest.approx(report["building_s"] + report["kernels_s"] + report["rest_s"])


def test_a_report_replaces_only_an_earlier_report(recorded):
    for kind in ("json", "text", "json"):
        assert recorded.cli("report", "--format", kind, "-o", "out").returncode == 0
    assert json.loads((recorded.folder / "out").read_text())["format"] == 2
    assert_refused(recorded.cli("report", "-o", "app.py"), "app.py exists")
    assert_refused(recorded.cli("report", "-o", "no/such/folder"), "Cannot write")
    assert (recorded.folder / "app.py").read_text() == PROGRAM


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["run"], "Say what to run"),
        (["run", "missing.py"], "There is no script missing.py"),
        (["run", "-m", "missing.part"], "There is no module missing.part"),
        (["run", "sh", "-c", "true"], "jitscope run -- sh"),
        (["run", "--", "no-such-command"], "Cannot run no-such-command"),
        (["run", "--", "app.py"], "leave out the `--`"),
        (["run", "--wrong", "app.py"], "--wrong"),
        (["run", "-o"], "expected one argument"),
        (["run", "-o", "app.py", "app.py"], "app.py exists and is not a jitscope recording"),
        (["run", "-o", "missing/run.db", "app.py"], "there is no folder missing"),
        (["run", "-o", ".", "app.py"], "is a folder"),
        (["run", "-o", "/dev/null", "app.py"], "is not a jitscope recording"),
        (["run", "-o", "/proc/run.db", "app.py"], "Cannot write /proc/run.db"),
        (["report"], "There is no recording"),
        (["report", "missing.db"], "missing.db does not exist"),
        (["report", "app.py"], "app.py is not a jitscope recording"),
        (["report", "."], "is not a jitscope recording"),
        (["report", "--format", "pdf"], "invalid choice"),
    ],
)
def test_bad_input_gets_one_message_before_the_program_starts(sandbox, words, phrase):
    script = sandbox.write("print('started')")
    assert_refused(sandbox.cli(*words), phrase)
    assert script.read_text() == "print('started')"
    assert list(sandbox.folder.rglob("*logs*")) == []


def test_a_file_that_the_program_puts_at_the_output_is_kept(sandbox):
    sandbox.write("open('run.db', 'w').write('mine')")
    done = sandbox.cli("run", "-o", "run.db", "app.py")
    assert (sandbox.folder / "run.db").read_text() == "mine"
    assert sandbox.cli("report", done.stderr.split()[-1]).returncode == 0


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["--", "true"], "no Python process loaded the recorder"),
        (["--", sys.executable, "-I", "-c", "import numba"], "under -E, -I and -S"),
        (["--", sys.executable, "-c", "pass"], "imported no framework"),
        (["--", sys.executable, "-c", "import numba"], "imported `numba`, but built and called nothing"),
    ],
)
def test_an_empty_run_says_why(sandbox, words, why):
    assert "nothing-recorded" in sandbox.cli("run", "-o", "run.db", *words).stderr
    assert why in with_id(sandbox.load().warnings, "nothing-recorded")[0].message


def test_doctor_finds_every_hook_and_a_device(sandbox):
    report = sandbox.cli("doctor").stdout
    assert "Call timer: C" in report
    assert "missing" not in report
    assert "Portable Computing Language" in report
    for title in ("Numba", "PyOpenCL", "Loopy", "DaCe", "GT4Py", "JAX", "PyTorch"):
        section = report.partition(f"\n{title} ")[2].partition("\n\n")[0]
        assert "build and call recorded" in section
    assert "build recorded" in report.partition("\nTriton ")[2]


def test_the_demo_shows_its_mistakes(sandbox):
    done = sandbox.cli("demo")
    assert done.returncode == 0
    assert "[rebuilt-every-call]" in done.stderr
    assert "[recompiled]" in done.stderr


def test_a_compilers_report_opens_like_a_recording(sandbox):
    sandbox.write('#include <regex>\nstd::regex pattern("a");', "slow.cpp")
    report = sandbox.call(["g++", "-ftime-report", "-c", "slow.cpp"], LC_ALL="C").stderr
    sandbox.write(report, "build.log")
    assert "Stated total" in sandbox.cli("report", "build.log").stdout
    passes = json.loads(sandbox.cli("report", "build.log", "--format", "json").stdout)["passes"]
    assert {(row["tool"], row["build"]) for row in passes} == {("gcc", None)}
    assert {"name", "runs", "total_s", "unchanged_runs"} <= set(passes[0])


def test_pytest_gives_no_warning_about_us(sandbox):
    sandbox.write("def test_nothing(): pass", "test_nothing.py")
    assert sandbox.cli("run", "-q", "-m", "pytest", "-W", "error").returncode == 0
