"""The helpers stay out of the program's way, however it forks and ends."""

import os
import signal
import subprocess
import sys
import time

import servers

START = "import multiprocessing, os, signal, sys, threading, toy; cache = toy.runtime.enable([])\n"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_forked_workers_and_threads_look_up_and_upload(webdav):
    for name in "bcdefg":
        webdav.sandbox.write(str(ord(name)), name)
    program = f"""{START}
from concurrent.futures import ThreadPoolExecutor
def outcome(name):
    return type(toy.build(cache, name)[1]).__name__
outcomes = [outcome("a")]
with multiprocessing.get_context("fork").Pool(2) as pool:  # whose end kills the workers
    outcomes += pool.map(outcome, "bcd")
with ThreadPoolExecutor(3) as threads:
    outcomes += threads.map(outcome, "efg")
print(len(outcomes), *set(outcomes))
"""
    assert webdav.run("one", "-c", program) == (["7 Stored"], [])
    wait_until(lambda: len(list(webdav.objects.glob("*.index"))) == 7)
    assert webdav.run("two", "-c", program) == (["7 Hit"], [])


def test_mpi_ranks_share_one_fetched_entry(redis):
    redis.build("one", "a")
    redis.sandbox.write(f"{START}from mpi4py import MPI; assert toy.build(cache, 'a')[1].result == 3")
    done = redis.sandbox.call(["mpiexec", "-n", "2", sys.executable, "app.py"], **redis.variables("two"))
    assert (done.returncode, done.stderr) == (0, "")


def test_the_program_gets_no_child_and_keeps_its_own_settings(redis):
    program = f"""{START}
import socket
socket.setdefaulttimeout(1e-6)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
reading, writing = os.pipe()
os.set_inheritable(writing, True)
print(type(toy.build(cache, "a")[1]).__name__, "opendal" in sys.modules)
os.close(writing)
print(os.read(reading, 1))
try:
    os.wait()
except ChildProcessError:
    print("no child")
"""
    assert redis.run("one", "-c", program) == (["Stored False", "b''", "no child"], [])
    assert redis.build("two", "a") == ["Hit 3"]


def test_helpers_that_have_been_idle_are_replaced(webdav):
    webdav.sandbox.write("5", "b")
    program = f"""{START}
from jitscope.buildcache.remote import protocol
protocol.IDLE_S = 0
print(*(type(toy.build(cache, name)[1]).__name__ for name in "ab"))
"""
    assert webdav.run("one", "-c", program) == (["Stored Stored"], [])
    wait_until(lambda: len(list(webdav.objects.glob("*.index"))) == 2)
    assert webdav.run("two", "-c", program) == (["Hit Hit"], [])


def test_ctrl_c_interrupts_a_look_up_and_the_next_one_works(webdav):
    webdav.build("one", "a")
    webdav.sandbox.write("5", "b")
    program = f"""{START}
try:
    toy.build(cache, "b")
except KeyboardInterrupt:
    print(type(toy.build(cache, "a")[1]).__name__)
"""
    with servers.Relay(webdav.server, delay_s=600) as relay:
        env = webdav.sandbox.env(**webdav.variables("two", relay.port))
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        child = subprocess.Popen(
            [sys.executable, "-c", program], cwd=webdav.sandbox.folder, env=env, process_group=0, **streams
        )
        wait_until(lambda: relay.requests)
        time.sleep(0.05)  # for the relay to begin its delay
        relay.delay_s = 0
        os.killpg(child.pid, signal.SIGINT)
        assert child.communicate(timeout=60) == ("Hit\n", "")


def test_a_program_that_closes_every_descriptor_keeps_its_files_and_the_store(redis):
    redis.sandbox.write("5", "b")
    program = f"""{START}
toy.build(cache, "a")
os.closerange(3, 100)
files = [open(f"out{{number}}", "w") for number in range(5)]
for file in files:
    file.write("data")
print(type(toy.build(cache, "b")[1]).__name__)
import atexit; atexit.unregister(cache.at_exit); cache.at_exit()
for file in files:
    file.close()
"""
    assert redis.run("one", "-c", program) == (["Stored"], [])
    assert [path.read_text() for path in redis.sandbox.folder.glob("out*")] == ["data"] * 5
    assert redis.run("two", "-c", program) == (["Hit"], [])


def test_a_mistyped_size_does_not_empty_the_own_folder(redis):
    redis.build("one", "a")
    assert redis.run("one", "toy.py", "a", JITSCOPE_CACHE_SIZE="5GiB")[0] == ["Hit 3"]
    assert len(list((redis.sandbox.folder / "one").rglob("*.entry"))) == 1
