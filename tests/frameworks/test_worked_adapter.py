"""The adapter that CONTRIBUTING.md walks through, added to a copy of jitscope just as that page says."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import jitscope
from support import only, steps_of

PROJECT = Path(__file__).parents[2]
EXAMPLE = PROJECT / "examples/adapter"
GUIDE = (PROJECT / "CONTRIBUTING.md").read_text()


def quoted_from(source):
    """The blocks of code in the guide that follow a link to this file."""
    return re.findall(rf"\]\({re.escape(source)}\):\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL)


@pytest.fixture(scope="module")
def extended(shared):
    """A sandbox that holds a copy of jitscope, with one more folder and one more line in its registry.

    Commands run in that folder, so `python -m jitscope` finds the copy before the installed package.
    """
    package = shared.folder / "jitscope"
    shutil.copytree(Path(jitscope.__file__).parent, package)
    shutil.copytree(EXAMPLE / "frameworks/tinyjit", package / "frameworks/tinyjit")
    (patch,) = quoted_from("src/jitscope/frameworks/__init__.py")
    line = patch.removeprefix("+")
    registry = package / "frameworks/__init__.py"
    registry.write_text(registry.read_text().replace("\n)\n", f"\n{line})\n"))
    shutil.copy(EXAMPLE / "tinyjit.py", shared.folder)
    shutil.copy(EXAMPLE / "app.py", shared.folder)
    return shared


@pytest.fixture(scope="module")
def recording(extended):
    return extended.profile()


def test_builds_have_stages_and_the_users_line(extended, recording):
    assert recording.stdout == "18.0\n"
    assert recording.warnings == []
    assert recording.processes[0].frameworks == {"tinyjit": "1.0"}
    signatures = [build.signature for build in recording.builds]
    assert signatures == ["(double, long, long)", "(double, long, double)", "(double, double, double)"]
    for build in recording.builds:
        assert (build.framework, build.name) == ("tinyjit", "axpy")
        assert (Path(build.file).name, build.line) == ("app.py", extended.line_of("tinyjit.Kernel"))
        assert {stage for stage, seconds in build.stages.items() if seconds} == {"codegen", "compile", "load", "other"}
        assert steps_of(build)["C compiler"] == build.stages["compile"]


def test_a_rebuild_has_its_cause(extended, recording):
    site = f"(called at app.py:{extended.line_of('total = axpy')})"
    assert [build.cause for build in recording.builds] == [
        None,
        f"argument `y`: long became double {site}",
        f"argument `x`: long became double {site}",
    ]


def test_calls_are_counted(recording):
    kernel = only(recording.kernels, "axpy")
    assert (kernel.calls, kernel.clock, kernel.line) == (4, "host", recording.builds[0].line)
    assert kernel.total_s > 0


def test_the_finding_has_the_folders_advice_as_the_guide_shows(extended, recording):
    (finding,) = json.loads(extended.cli("report", "run.db", "--format", "json").stdout)["findings"]
    assert (finding["id"], finding["line"]) == ("recompiled", extended.line_of("tinyjit.Kernel"))
    assert finding["cost_s"] == pytest.approx(sum(build.total_s for build in recording.builds[1:]))
    assert finding["message"].endswith("Convert each argument with float() before the call.")
    assert finding["message"] in " ".join(GUIDE.split())


def test_a_jitscope_without_the_folder_reads_the_recording_with_general_advice(recording):
    (finding,) = recording.findings
    assert finding.message.endswith("Pass the same types on every call.")


def test_a_mistake_in_the_advice_is_named(extended, recording):
    file = extended.folder / "jitscope/frameworks/tinyjit/advice.toml"
    right = file.read_text()
    file.write_text(right.replace("rebuilt", "rebuild"))
    try:
        done = extended.cli("report", "run.db")
    finally:
        file.write_text(right)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "tinyjit/advice.toml is not valid" in message
    assert "`rebuild`" in message


def test_doctor_tries_it(extended):
    """The other frameworks are hidden, as if they were not installed, since trying them takes a minute."""
    code = """if True:
        import runpy, sys
        from jitscope.frameworks import FRAMEWORKS
        sys.modules.update({each.module: None for each in FRAMEWORKS if each.module != "tinyjit"})
        runpy.run_module("jitscope", run_name="__main__")
    """
    done = extended.call([sys.executable, "-c", code, "doctor"], PYTHONPATH=str(extended.folder))
    verdict = "tinyjit 1.0 (tested: 1.0)\n  hooks: 6 of 6 in place\n  test kernel: build and call recorded\n"
    assert verdict in done.stdout, done.stderr
    assert verdict in GUIDE


@pytest.mark.parametrize("name", ["__init__.py", "adapter.py", "advice.toml", "checkup.py"])
def test_the_guide_quotes_each_file_as_it_is(name):
    source = f"examples/adapter/frameworks/tinyjit/{name}"
    blocks = quoted_from(source)
    assert blocks
    for block in blocks:
        assert block in (PROJECT / source).read_text()


def test_the_guide_quotes_nothing_else():
    """Any other code on the page would go unchecked."""
    checked = re.findall(r"\]\((?:examples/adapter/frameworks/tinyjit|src/jitscope/frameworks)/[\w.]+\):\n\n```", GUIDE)
    assert len(re.findall(r"^```(?:python|toml|diff)", GUIDE, re.MULTILINE)) == len(checked)
