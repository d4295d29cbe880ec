"""Kills, full disks and lost folders. The program is never harmed, and what was seen is kept."""

import json
import os
import resource
import signal
import subprocess
from functools import partial

import pytest

from support import JITSCOPE, only, with_id

# It makes 1,000 calls, lets more than a second pass, and meets its end in the middle of a build.
DOOMED = """
    import os, sys, time, numba, numpy as np

    add = numba.njit(lambda x: x + 1)
    wild = numba.njit(lambda a: a[1 << 44])
    wild.compile("(float64[::1],)")
    for i in range(1000):
        add(i)
    time.sleep(1.5)

    def marker(): pass

    @numba.extending.overload(marker)
    def while_building():
        print("building", flush=True)
        exec(sys.stdin.readline())
        return lambda: None

    @numba.njit
    def doomed():
        marker()
    doomed()
"""


def start(sandbox, *output):
    sandbox.write(DOOMED)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    job = subprocess.Popen([*JITSCOPE, "run", "-q", *output, "app.py"], cwd=sandbox.folder, env=sandbox.env(), **pipes)
    assert job.stdout.readline() == "building\n"
    return job


def assert_cut_off(sandbox, *file):
    done = sandbox.cli("report", *file, "--format", "json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert [process["complete"] for process in report["processes"]] == [False]
    assert max(kernel["calls"] for kernel in report["kernels"]) == 1000
    assert (len(report["builds"]), report["command"][-1]) == (2, "app.py")
    assert report["wall_s"] > 1.5
    assert any("while building `doomed`" in warning["message"] for warning in report["warnings"])
    return report


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os.kill(os.getppid(), 15); time.sleep(60)", -signal.SIGTERM),
        ("wild(np.ones(1))", -signal.SIGSEGV),
        ("os._exit(7)", 7),
    ],
)
def test_the_program_dies(sandbox, ending, status):
    job = start(sandbox, "-o", "run.db")
    job.communicate(ending + "\n")
    assert assert_cut_off(sandbox, "run.db")["exit_status"] == job.returncode == status


def test_the_whole_group_is_killed_and_an_older_recording_is_not_shown_instead(sandbox):
    sandbox.profile("print('an earlier run')")
    job = start(sandbox, "-o", "run.db")
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    report = assert_cut_off(sandbox, "run.db")
    assert (report["exit_status"], report["warnings"][0]["id"]) == (None, "unfinished")
    (folder,) = sandbox.folder.glob("run.db.logs-*")
    assert assert_cut_off(sandbox, folder.name) == report


def test_a_later_run_removes_the_logs_of_a_killed_one_that_nobody_has_waited_for(sandbox):
    with start(sandbox, "-o", "run.db") as job:
        os.killpg(job.pid, signal.SIGKILL)
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
        sandbox.cli("run", "-o", "run.db", "--", "true")
    assert list(sandbox.folder.glob("*logs*")) == []


def test_a_running_job_can_be_reported_on(sandbox):
    job = start(sandbox)
    assert assert_cut_off(sandbox)["warnings"][0]["id"] == "unfinished"
    job.communicate("pass\n")
    assert job.returncode == 0
    assert "warning" not in sandbox.cli("report").stdout


def test_a_run_that_ends_leaves_the_logs_of_one_that_is_still_going(sandbox):
    job = start(sandbox, "-o", "run.db")
    sandbox.cli("run", "-o", "run.db", "--", "true")
    job.communicate("pass\n")
    assert only(sandbox.load().builds, "doomed").total_s > 0


WORK = """
    import glob, jitscope, os, shutil, time
    with jitscope.span("before"): pass
    {fault}
    for _ in range(200):
        with jitscope.span("after"): pass
    print("done")
"""


def test_a_disk_that_fills_up(sandbox):
    """A limit on the size of files makes writes fail as a full disk does, for jitscope's own process too."""
    sandbox.write(WORK.format(fault=""))
    done = subprocess.run(
        [*JITSCOPE, "run", "-o", "run.db", "app.py"],
        cwd=sandbox.folder,
        env=sandbox.env(TMPDIR=str(sandbox.folder)),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
    )
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "done\n", False)
    assert "The logs are kept: `jitscope report run.db.logs-" in done.stderr
    recording = sandbox.load()
    assert only(recording.builds, "before").total_s > 0
    assert 1 < len(recording.builds) < 200
    assert "disk space" in with_id(recording.warnings, "incomplete")[0].message


def test_a_run_that_cannot_start_for_want_of_space_hides_nothing(sandbox):
    sandbox.profile(WORK.format(fault=""))
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (0, 0))
    done = subprocess.run(
        [*JITSCOPE, "run", "-o", "run.db", "app.py"], cwd=sandbox.folder, preexec_fn=limit, capture_output=True
    )
    assert (done.returncode, len(sandbox.load().builds)) == (2, 201)


def test_a_disk_that_is_full_from_the_first_write(sandbox):
    fault = "(log,) = glob.glob('run.db.logs-*/*.log'); os.remove(log); os.symlink('/dev/full', log)"
    recording = sandbox.profile(WORK.format(fault=fault))
    assert (recording.stdout, recording.stderr) == ("done\n", "")


def test_an_output_folder_that_vanishes(sandbox):
    (sandbox.folder / "out").mkdir()
    sandbox.write(WORK.format(fault="shutil.rmtree('out')"))
    done = sandbox.cli("run", "-o", "out/run.db", "app.py")
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert "[logs-lost]" in done.stderr


def test_an_output_with_a_colon_in_its_path(sandbox):
    sandbox.write(WORK.format(fault=""))
    assert "after app.py" in sandbox.cli("run", "-o", "12:30%3A.db", "app.py").stderr


@pytest.mark.parametrize("victim", ["Builds.new", "Builds.charge", "Kernel.take_calls"])
def test_a_hook_that_raises(twin, victim):
    twin.write(f"""
        import numba
        from jitscope.recorder.builds import Builds
        from jitscope.recorder.kernels import Kernel
        {victim} = lambda *args, **kwargs: 1 / 0
        print(numba.njit(lambda x: x + 1)(1))
    """)
    twin.assert_transparent("app.py")
    assert "ZeroDivisionError" in with_id(twin.load().warnings, "hook-failed")[0].message
