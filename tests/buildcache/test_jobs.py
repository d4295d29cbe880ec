"""The queue of builds, and the number that it runs at once."""

import os
import threading

import pytest

from jitscope.buildcache import capacity, jobs
from jitscope.buildcache.jobs import Ending, Job, Jobs
from jitscope.model.errors import JitscopeError

GB = 10**9


class Gated(Job):
    """Runs until its gate opens, and ends in each of `endings` in turn."""

    def __init__(self, name, log, *endings, is_open=True):
        self.name, self.log, self.endings = name, log, [*endings, Ending.DONE]
        self.started, self.gate = threading.Event(), threading.Event()
        self.blocked = False
        if is_open:
            self.gate.set()

    def run(self):
        self.log.append(self.name)
        self.started.set()
        assert self.gate.wait(60)
        return self.endings.pop(0)

    def stop(self):
        self.gate.set()

    def is_blocked(self):
        return self.blocked


def started(queue, *submitted):
    for job in submitted:
        queue.submit(job)
        assert job.started.wait(60)


def test_no_more_than_the_limit_run_and_no_thread_is_left():
    log, queue, threads = [], Jobs(2), threading.enumerate()
    first, second, third = (Gated(name, log, is_open=False) for name in "abc")
    started(queue, first, second)
    queue.submit(third)
    assert not third.started.wait(0.1)
    assert threading.enumerate() == threads

    second.gate.set()
    third.gate.set()
    queue.wait(third)
    assert not first.is_done
    first.gate.set()
    jobs.finish_all()
    assert first.is_done
    assert log == ["a", "b", "c"]


def test_a_job_that_is_waited_for_goes_first_and_a_blocked_one_last():
    log, queue = [], Jobs(1)
    running, blocked, idle, wanted = Gated("running", log, is_open=False), *(Gated(name, log) for name in "biw")
    blocked.blocked = True
    started(queue, running)
    for job in (blocked, idle, wanted):
        queue.submit(job)

    def open_once_waiting():
        while not queue._wanted:
            running.gate.wait(0.001)
        running.gate.set()

    threading.Thread(target=open_once_waiting).start()
    queue.wait(wanted)
    queue.finish()
    assert log == ["running", "w", "i", "b"]


def test_after_an_interruption_only_what_is_waited_for_runs():
    log, queue = [], Jobs(1)
    stopped, later = Gated("stopped", log, Ending.INTERRUPTED, is_open=False), Gated("later", log)
    started(queue, stopped)
    queue.submit(later)
    queue.cancel()
    queue.finish()
    assert log == ["stopped"]

    queue.wait(stopped)
    queue.finish()
    assert log == ["stopped", "stopped"]
    queue.submit(Gated("new", log))
    queue.finish()
    assert log[2:] == ["later", "new"]


def test_a_job_that_ran_out_of_memory_is_run_again_on_its_own():
    log, queue = [], Jobs(4)
    queue.wait(Gated("large", log, Ending.OUT_OF_MEMORY))
    assert (log, queue.limit) == (["large", "large"], 1)


def test_without_threads_the_waiter_does_the_work(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(jobs, "start_new_thread", refuse)
    log, queue = [], Jobs(2)
    queue.submit(Gated("a", log))
    assert log == []
    queue.finish()
    assert log == ["a"]


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "²", "9" * 5000])
def test_a_bad_limit_is_named(monkeypatch, text):
    monkeypatch.setenv("JITSCOPE_JOBS", text)
    with pytest.raises(JitscopeError, match=r"JITSCOPE_JOBS=.* Set it to 1 or more"):
        capacity.chosen()


@pytest.mark.parametrize(("text", "limit"), [("", None), (" 3 ", 3)])
def test_a_good_limit_is_taken(monkeypatch, text, limit):
    monkeypatch.setenv("JITSCOPE_JOBS", text)
    assert capacity.chosen() == limit


VERSION_1 = "4:memory:/job\n3:cpu,cpuacct:/job"


@pytest.mark.parametrize(
    ("bound", "variables", "files", "expected"),
    [
        (64, {}, {}, 64),
        (4, {}, {}, 4),
        (64, {"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, {}, 8),
        (4, {"MPI_LOCALNRANKS": "8"}, {}, 4),
        (32, {"SLURM_STEP_TASKS_PER_NODE": "16(x2),3"}, {}, 4),
        (64, {"MPI_LOCALNRANKS": "128"}, {}, 1),
        (8, {"MPI_LOCALNRANKS": "4"}, {"sys/fs/cgroup/job/step/cpuset.cpus.effective": "0-5,8,10"}, 2),
        (64, {}, {"sys/fs/cgroup/job/cpu.max": "250000 100000", "sys/fs/cgroup/job/step/cpu.max": "max 100000"}, 3),
        (64, {"MPI_LOCALNRANKS": "2"}, {"proc/meminfo": f"MemTotal: 1 kB\nMemAvailable:   {10 * GB // 1024} kB"}, 3),
        (64, {}, {"sys/fs/cgroup/memory.max": str(8 * GB), "sys/fs/cgroup/memory.stat": f"anon {4 * GB}\nfile 9"}, 2),
        (64, {}, {"proc/self/cgroup": VERSION_1, "sys/fs/cgroup/memory/job/memory.limit_in_bytes": str(GB)}, 1),
        (
            64,
            {},
            {
                "proc/self/cgroup": VERSION_1,
                "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "500000",
                "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
            5,
        ),
    ],
)
def test_the_default_fits_this_ranks_cores_and_memory(monkeypatch, tmp_path, bound, variables, files, expected):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(bound)), raising=False)
    for name, text in ({"proc/self/cgroup": "0::/job/step"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert capacity.default(tmp_path) == expected
