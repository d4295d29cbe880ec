"""The cache's protocol, with a toy compiler: outcomes and causes, faults, damage, races and kills."""

import gc
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from buildcache import toy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jitscope
from jitscope.buildcache import pruning, reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.request import UnusableEntryError
from jitscope.buildcache.runtime import Runtime
from jitscope.buildcache.states import Failed, Hit, Refused, Stored
from jitscope.model.causes import statement
from jitscope.recorder import session
from jitscope.recorder.hooks import Hooks


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))  # which a runtime adds to
    write(a="1 2 header", b="5", header="10")


@pytest.fixture
def cache(folder):
    return Runtime()


def write(**files):
    for name, text in files.items():
        Path(name).write_text(text)


def files(suffix):
    return sorted(Path().rglob(f"*{suffix}"))


def recorded(cache, name="a", **options):
    """The sum, the build's outcome and cause, and the ids of the warnings."""
    with jitscope.record() as recording:
        result, _ = toy.build(cache, name, **options)
    (build,) = recording.builds
    return result, build.cache, build.cause, [warning.id for warning in recording.warnings]


def raising(method, error):
    def fail(*_):
        raise error

    return type("Broken", (toy.ToyRequest,), {method: fail})


# Outcomes


def test_a_build_misses_then_hits_and_a_miss_names_what_changed(cache):
    assert recorded(cache) == (13, "miss", None, [])
    assert recorded(cache) == (13, "hit", None, [])
    write(header="20")
    assert recorded(cache) == (23, "miss", "`header` changed from 10 to 20", [])
    write(a="1 header")
    assert recorded(cache) == (21, "miss", "`a` changed from 1 2 header to 1 header", [])
    write(a="1 2 header", header="10")
    assert recorded(cache) == (13, "hit", None, [])


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(["1", "2 b", "header b"]), st.integers(0, 2), st.integers(0, 2)), max_size=8))
def test_a_build_hits_exactly_if_all_that_it_reads_has_been_built_before(cache, edits):
    pruning.prune(cache.store.own, 0)
    built = set()
    for source, b, header in edits:
        write(a=source, b=str(b), header=str(header))
        values = tuple({"b": b, "header": header}.get(word) if word.isalpha() else int(word) for word in source.split())
        result, state = toy.build(cache, "a")
        assert (result, isinstance(state, Hit)) == (sum(values), (source, values) in built)
        built.add((source, values))


def test_a_hit_marks_its_entry_as_used(cache):
    toy.build(cache, "a")
    (path,) = files(".entry")
    os.utime(path, (0, 0))
    toy.build(cache, "a")
    assert path.stat().st_mtime > 0


def test_a_refusal_says_why_once_and_stores_nothing(cache):
    write(a="7 clock")
    assert recorded(cache) == (7, "refused", "not cached, because it reads the clock", [])
    assert files(".entry") == files(".lease") == []


def test_a_build_that_raises_leaves_no_lease_and_restores_the_collector(cache):
    usual = gc.get_threshold()

    def crash():
        assert len(files(".lease")) == 1
        assert gc.get_threshold() != usual
        raise SyntaxError

    with pytest.raises(SyntaxError):
        toy.build(cache, "a", meanwhile=crash)
    assert (files(".entry"), files(".lease"), gc.get_threshold()) == ([], [], usual)


def test_verifying_builds_afresh_and_removes_an_entry_that_differs(cache, monkeypatch):
    toy.build(cache, "b")
    verifying = Runtime(verifying=True)
    assert recorded(verifying, "b") == (5, "hit", "verified against a fresh build", [])
    monkeypatch.setenv("TOY_BIAS", "1")
    assert recorded(verifying, "b") == (6, "miss", None, ["cache-mismatch"])
    assert files(".entry") == []


def test_an_entry_whose_input_is_gone_does_not_stand_in_the_way(cache):
    write(header="10 deeper", deeper="100")
    assert recorded(cache)[:2] == (113, "miss")
    write(header="10")
    Path("deeper").unlink()
    assert [recorded(cache)[:2] for _ in range(2)] == [(13, "miss"), (13, "hit")]


def test_a_build_that_loads_one_part_and_compiles_another_is_no_hit(cache):
    toy.build(cache, "a")
    with jitscope.record() as recording:
        builds = session.active.builds
        finish = builds.enter(builds.new("toy", "a", "a", 1))
        with Attempt(cache) as attempt:
            assert attempt.look_up(lambda: toy.ToyRequest("a"))
        reporting.compiled()
        finish(None, None)
    assert [(build.cache, build.cause) for build in recording.builds] == [
        ("miss", "only a part of it was in the cache")
    ]


# Faults


@pytest.mark.parametrize("method", ["__init__", "pack", "discovered"])
def test_a_fault_costs_the_one_build_that_it_hit(cache, method):
    broken = raising(method, ZeroDivisionError())
    assert recorded(cache, request=broken) == (
        13,
        "refused",
        "not cached, because of a fault in jitscope",
        ["hook-failed"],
    )
    assert files(".entry") == files(".lease") == []
    assert [recorded(cache)[:2] for _ in range(2)] == [(13, "miss"), (13, "hit")]


def test_a_fault_in_a_hook_costs_the_innermost_build_alone(cache):
    hooked = Hooks(cache, "Toy").hook(len, before=lambda _: 1 / 0)
    inner = []
    outer = toy.build(cache, "a", meanwhile=lambda: inner.append(toy.build(cache, "b", meanwhile=lambda: hooked(""))))
    assert (outer, inner) == ((13, Stored()), [(5, Failed())])
    assert hooked("between builds") == 14
    assert toy.build(cache, "b") == (5, Stored())


def test_a_missing_hook_refuses_every_build_also_the_one_under_way(cache):
    def find_it_missing():
        Hooks(cache, "Toy").wrap("os:no_such_function", "the cache")

    refused = Refused("this version of the framework lacks a hook that the cache needs")
    assert toy.build(cache, "a", meanwhile=find_it_missing) == (13, refused)
    assert toy.build(cache, "b") == (5, refused)


@pytest.mark.parametrize(
    ("error", "cause", "warnings"),
    [
        (UnusableEntryError(statement("it does not fit")), "it does not fit", []),
        (ValueError("junk"), "its entry could not be used", ["cache-damaged"]),
    ],
)
def test_an_entry_that_does_not_load_is_built_and_replaced(cache, error, cause, warnings):
    toy.build(cache, "a")
    assert recorded(cache, request=raising("load", error)) == (13, "miss", cause, warnings)
    assert recorded(cache) == (13, "hit", None, [])


@pytest.mark.parametrize("method", ["__init__", "load", "pack"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError, RuntimeError])
def test_what_the_programs_signal_handler_raises_reaches_the_program(cache, method, error):
    def handler(*_):
        raise error

    if method == "load":
        toy.build(cache, "a")
    interrupted = type("Interrupted", (toy.ToyRequest,), {method: lambda *_: signal.raise_signal(signal.SIGUSR1)})
    usual = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(error):
            toy.build(cache, "a", request=interrupted)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert files(".lease") == []


# Damage, and folders that cannot be used


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_no_damage_to_an_entry_gives_a_wrong_result(cache, data):
    toy.build(cache, "a")
    (path,) = files(".entry")
    whole = path.read_bytes()
    position = data.draw(st.integers(0, len(whole) - 1))
    flipped = bytes([whole[position] ^ data.draw(st.integers(1, 255))]) + whole[position + 1 :]
    path.write_bytes(whole[:position] + data.draw(st.sampled_from([b"", flipped])))
    assert toy.build(cache, "a") == (13, Stored())
    assert path.read_bytes() == whole


def test_damage_is_reported_once(cache):
    toy.build(cache, "a")
    (path,) = files(".entry")
    path.write_bytes(path.read_bytes()[:-1] + b"9")
    assert recorded(cache) == (13, "miss", "its cache entry was damaged", ["cache-damaged"])
    assert recorded(cache) == (13, "hit", None, [])


@pytest.mark.parametrize(("mode", "entry_mode"), [(0o777, None), (0o770, None), (0o2770, 0o660), (0o755, 0o600)])
def test_a_folder_that_strangers_can_write_to_is_refused(capsys, mode, entry_mode):
    os.mkdir("cache")
    os.chmod("cache", mode)
    outcome = toy.build(Runtime(), "a")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in files(".entry")]
    if entry_mode:
        assert (outcome, modes, capsys.readouterr().err) == ((13, Stored()), [entry_mode], "")
    else:
        assert (outcome, modes) == ((13, Refused("the cache folder cannot be used")), [])
        assert "is not safe to load code from" in capsys.readouterr().err


@pytest.mark.parametrize("trouble", ["ulimit -f 0", "export JITSCOPE_CACHE_DIR=/proc/jitscope"])
def test_a_folder_that_is_full_or_cannot_be_made_means_one_warning(trouble):
    command = ["sh", "-c", f'{trouble}; exec "$@"', "sh", sys.executable, toy.__file__, "a", "b"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["13", "5"]
    (warning,) = done.stderr.splitlines()
    assert "Cannot write to the cache folder" in warning
    assert files(".entry") == files(".partial") == files(".lease") == []


# Many processes


def start(*names):
    return subprocess.Popen([sys.executable, toy.__file__, *names], stdout=subprocess.PIPE, text=True)


def start_builder(*names):
    """A process that has the lease on its first build, and stays in that while there is a file named "hold"."""
    write(hold="")
    builder = start(*names)
    assert builder.stdout.readline() == "building\n"
    return builder


def output_of(process):
    return process.communicate(timeout=25)[0]  # sooner than a lease expires


def start_waiters(count, name):
    """Processes that have got as far as looking up `name`."""
    write(ready="0")
    toy.build(Runtime(), "ready")
    waiters = [start("ready", name) for _ in range(count)]
    assert [waiter.stdout.readline() for waiter in waiters] == ["Hit 0\n"] * count
    time.sleep(0.2)
    return waiters


def test_one_process_builds_while_the_others_wait():
    builder = start_builder("a")
    waiters = start_waiters(3, "a")
    os.remove("hold")
    assert [output_of(each) for each in (builder, *waiters)] == ["Stored 13\n"] + ["Hit 13\n"] * 3
    assert files(".lease") == []


def test_one_waiter_takes_over_from_a_killed_builder():
    with start_builder("a") as builder:
        waiters = start_waiters(3, "a")
        builder.send_signal(signal.SIGSTOP)
        os.remove("hold")
        builder.kill()
    assert sorted(map(output_of, waiters)) == ["Hit 13\n", "Hit 13\n", "Stored 13\n"]
    assert files(".lease") == []


def test_a_process_that_is_killed_as_it_writes_leaves_no_entry():
    program = "import os, pathlib, runpy; pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9); "
    killed = subprocess.run([sys.executable, "-c", f"{program}runpy.run_path({toy.__file__!r}, None, '__main__')", "a"])
    assert (killed.returncode, len(files(".partial")), files(".entry")) == (-signal.SIGKILL, 1, [])
    assert output_of(start("a", "a")) == "Stored 13\nHit 13\n"


def test_racing_processes_get_right_results_while_the_cache_is_being_cleared(cache):
    names = [f"file{number}" for number in range(40)]
    write(**{name: f"{number} header" for number, name in enumerate(names)})
    orders = [names, names[::-1], names[::2] + names[1::2]]
    racers = [start(*order) for order in orders]
    while any(racer.poll() is None for racer in racers):
        pruning.prune(cache.store.own, 0)
        time.sleep(0.005)
    for order, racer in zip(orders, racers, strict=True):
        sums = [int(line.split()[1]) for line in output_of(racer).splitlines()]
        assert sums == [names.index(name) + 10 for name in order]


def test_a_lease_is_still_renewed_after_a_fork(sandbox):
    sandbox.python(f"""
        import os, pathlib, sys, time
        sys.path.insert(0, {os.path.dirname(toy.__file__)!r})
        import toy
        from jitscope.buildcache import leases, pruning, runtime
        leases.RENEW_S = 0.01

        def fork_and_await_a_renewal():
            if os.fork() == 0:
                os._exit(0)
            (lease,) = pathlib.Path().rglob("*.lease")
            os.utime(lease, (0, 0))
            deadline = time.monotonic() + 20
            while lease.stat().st_mtime == 0:
                assert time.monotonic() < deadline
                time.sleep(0.01)

        toy.build(runtime.enable([]), "a", meanwhile=fork_and_await_a_renewal)
    """)
