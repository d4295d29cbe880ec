"""Real `mpiexec` on loopback. Open MPI's and Slurm's variables are set by hand."""

import json
import shlex
import subprocess
import sys
import time

import pytest

import jitscope
from support import JITSCOPE, only, with_id

SOLVER = """
    import sys, numba
    from mpi4py import MPI
    rank = MPI.COMM_WORLD.rank

    @numba.njit
    def relax(n):
        x = 0.5
        for _ in range(n):
            x = 3.9 * x * (1 - x)
        return x

    for _ in range(10 + rank):
        relax(20_000_000 if rank == 2 else 1000)
    total = MPI.COMM_WORLD.allreduce(rank)
    if rank == 0:
        print(total)
"""
MPIEXEC = ["mpiexec", "-n", "4"]
RUN = [*JITSCOPE, "run", "-o", "run.db"]


@pytest.mark.parametrize(
    "command",
    [[*RUN, "--", *MPIEXEC, sys.executable, "app.py"], [*MPIEXEC, *RUN, "app.py"]],
    ids=["outside", "inside"],
)
def test_both_ways_give_one_recording(sandbox, command):
    sandbox.write(SOLVER)
    done = sandbox.call(command)
    assert (done.returncode, done.stdout, done.stderr.count("Wall time")) == (0, "6\n", 1), done.stderr
    assert sorted(path.name for path in sandbox.folder.glob("run.db*")) == ["run.db"]
    recording = sandbox.load()
    assert sorted((process.rank, process.complete) for process in recording.processes) == [(n, True) for n in range(4)]
    assert {kernel.rank: kernel.calls for kernel in recording.kernels} == {0: 10, 1: 11, 2: 12, 3: 13}
    assert (recording.exit_status, recording.warnings) == (0, [])

    times = sorted(kernel.total_s for kernel in recording.kernels)
    (spread,) = [each for each in recording.over_ranks if each.kind == "kernel"]
    assert (spread.name, spread.ranks, spread.slowest_rank) == ("relax", 4, 2)
    assert (spread.min_s, spread.median_s, spread.max_s) == (times[0], (times[1] + times[2]) / 2, times[3])
    assert "slowest" in done.stderr
    assert recording.kernels_s <= times[3]
    (finding,) = with_id(recording.findings, "built-on-every-rank")
    assert "All 4 ranks built the same `relax`" in finding.message
    assert finding.cost_s == pytest.approx(sum(b.total_s - b.stages["setup"] for b in recording.builds[1:]))


def test_mpi_is_never_imported_and_nothing_but_logs_is_written_meanwhile(sandbox):
    sandbox.write("""
        import glob, os, sys
        assert not [name for name in sys.modules if "mpi4py" in name or "sqlite" in name]
        assert not os.path.exists("run.db")
        (folder,) = glob.glob("run.db.logs-*")
        inodes = [f":{entry.inode()} " for entry in os.scandir(folder)]
        assert not [line for line in open("/proc/locks") if any(inode in line for inode in inodes)]
    """)
    done = sandbox.call([*MPIEXEC, *RUN, "-q", "app.py"])
    assert (done.returncode, done.stderr, len(sandbox.load().processes)) == (0, "", 4)


def test_without_a_name_the_ranks_still_meet(sandbox):
    sandbox.write("")
    assert sandbox.call([*MPIEXEC, *JITSCOPE, "run", "-q", "app.py"]).returncode == 0
    (path,) = sandbox.folder.glob(".jitscope/*[!e]")
    assert len(jitscope.load(path).processes) == 4


def test_an_aborted_job_opens_from_its_logs_until_a_later_one_replaces_it(sandbox):
    sandbox.write("""
        import jitscope, sys, time
        from mpi4py import MPI
        with jitscope.span("mesh"): pass
        MPI.COMM_WORLD.Barrier()
        if sys.argv[1:]:
            MPI.COMM_WORLD.Abort(3) if MPI.COMM_WORLD.rank == 1 else time.sleep(60)
    """)
    assert sandbox.call([*MPIEXEC, *RUN, "-q", "app.py", "abort"]).returncode != 0
    killed = sandbox.load()
    assert len(killed.builds) == 4
    assert not any(process.complete for process in killed.processes if process.rank != 1)
    assert sandbox.call([*MPIEXEC, *RUN, "-q", "app.py"]).returncode == 0
    assert [process.complete for process in sandbox.load().processes] == [True] * 4
    assert list(sandbox.folder.glob("*logs*")) == []


@pytest.mark.parametrize(
    ("rank", "job"),
    [
        ("OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "prterun-node-1@1"}),
        ("SLURM_PROCID", {"SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}),
    ],
)
def test_other_launchers(sandbox, rank, job):
    sandbox.write(f"import os; raise SystemExit(int(os.environ['{rank}']) * 5)")
    ranks = [
        subprocess.Popen([*RUN, "-q", "app.py"], cwd=sandbox.folder, env=sandbox.env(**job, **{rank: number}))
        for number in "01"
    ]
    assert [each.wait() for each in ranks] == [0, 5]
    recording = sandbox.load()
    assert (sorted(process.rank for process in recording.processes), recording.exit_status) == ([0, 1], 5)


def test_a_batch_script_is_not_a_rank(sandbox):
    recording = sandbox.profile("import jitscope\nwith jitscope.span('a'): pass", SLURM_PROCID="0", SLURM_NTASKS="64")
    assert (recording.warnings, list(sandbox.folder.glob("*logs*"))) == ([], [])


def test_a_rank_that_comes_very_late_is_added(sandbox):
    sandbox.write("")
    sandbox.cli("run", "-q", "-o", "run.db", "app.py", PMI_RANK="0", PMI_SIZE="2")
    assert "Only 1 of the job's 2 ranks" in with_id(sandbox.load().warnings, "missing-ranks")[0].message
    sandbox.cli("run", "-q", "-o", "run.db", "app.py", PMI_RANK="1", PMI_SIZE="2")
    assert (len(sandbox.load().processes), with_id(sandbox.load().warnings, "missing-ranks")) == (2, [])


def test_a_host_whose_clock_is_an_hour_ahead(sandbox):
    """The second rank's log is what such a host would write."""
    sandbox.write("""
        import glob, jitscope, json, os, time
        with jitscope.span(f"rank {os.environ['PMI_RANK']}"): time.sleep(0.1)
        if os.environ["PMI_RANK"] == "1":
            (path,) = glob.glob(f"run.db.logs-*/*-{os.getpid()}-*.log")
            header, clock, *rest = map(json.loads, open(path))
            header |= {"host": "far", "epoch": header["epoch"] + 3600 * 10**9}
            clock["behind"] -= 3600 * 10**9
            open(path, "w").write("".join(json.dumps(event) + "\\n" for event in (header, clock, *rest)))
    """)
    start = time.time()
    sandbox.call([*RUN, "--", "mpiexec", "-n", "2", sys.executable, "app.py"])
    recording = sandbox.load()
    assert sorted(process.host == "far" for process in recording.processes) == [False, True]
    assert 0 < only(recording.builds, "rank 1")._spans[0][0] < time.time() - start
    assert json.loads(sandbox.cli("report", "run.db", "--format", "json").stdout)["over_ranks"]


def under_shell(sandbox, script):
    sandbox.write("import jitscope, os, sys, time\nwith jitscope.span(sys.argv[1]): time.sleep(float(sys.argv[2]))")
    return sandbox.call(["mpiexec", "-n", "2", "sh", "-c", script.replace("RUN", shlex.join([*RUN, "-q"]))])


def test_two_runs_in_one_job(sandbox):
    under_shell(sandbox, "RUN app.py first $((PMI_RANK * 2)); RUN app.py second 0")
    recording = sandbox.load()
    assert ([build.name for build in recording.builds], recording.warnings) == (["second"] * 2, [])
    assert list(sandbox.folder.glob("*logs*")) == []


def test_the_wall_time_covers_ranks_that_start_apart(sandbox):
    under_shell(sandbox, "sleep $((PMI_RANK * 2)); RUN app.py step 0")
    recording = sandbox.load()
    assert recording.wall_s > max(span[1] for build in recording.builds for span in build._spans) - 0.1 > 1


def test_a_rank_without_a_log_is_named(sandbox):
    under_shell(sandbox, "if [ $PMI_RANK = 0 ]; then RUN app.py step 0; else RUN -- true; fi")
    assert "rank 1" in with_id(sandbox.load().warnings, "missing-ranks")[0].message
    assert "missing-ranks" in sandbox.cli("diff", "run.db", "run.db").stdout


def test_ranks_whose_folder_vanishes_say_so(sandbox):
    done = under_shell(sandbox, "RUN -- sh -c 'sleep 2; rm -rf run.db.logs-*'")
    assert (done.returncode, "cannot write" in done.stderr) == (0, True)
