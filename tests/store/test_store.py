"""Logs, their merging, and the recording file."""

import json
import os
import random
import sqlite3
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitscope
from jitscope.model import windows
from jitscope.model.histogram import bucket_of
from jitscope.model.totals import Totals
from jitscope.recorder.builds import Builds
from jitscope.recorder.kernels import Kernel, Work
from jitscope.recorder.log import Log, encode
from jitscope.store import database, merge
from support import only

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def write_log(folder, name="solve"):
    log = Log(str(folder))
    builds = Builds(log.write)
    builds.charge(builds.new("numba", name, "app.py", 3), {("parse", "typing"): 2 * 10**9}, 0, 2 * 10**9)
    kernel = Kernel(0, id, {"key": "k", "name": name, "framework": "numba", "clock": "host"})
    for _ in range(3):
        calls = Totals(calls=2, total=30, low=10, high=20, histogram={10: 1, 20: 1}, flops=2**70, flops_calls=2)
        log.add_calls([(kernel, calls)], final=False)
    log.add_calls([], final=True)
    return log


@given(VALUES)
def test_the_log_encoder_writes_json(value):
    assert json.loads(encode(value)) == value


def test_two_processes_add_up_and_survive_a_round_trip(tmp_path):
    write_log(tmp_path), write_log(tmp_path)
    capture = merge.merge(tmp_path, 0, 5 * 10**9)
    (kernel,) = capture.kernels
    assert (kernel.calls, kernel.total_s, kernel.median_s, kernel.flops) == (12, 180e-9, 15e-9, 6 * 2**70)
    assert sorted((build.id, build.stages["parse"], build.total_s) for build in capture.builds) == [
        (1, 2, 2),
        (2, 2, 2),
    ]
    database.save(capture, tmp_path / "run.db")
    assert database.read(tmp_path / "run.db") == capture


def long_log(folder, flushes):
    """Returns the log, and what its three kernels add up to."""
    log, chance = write_log(folder), random.Random(flushes)
    kernels = {Kernel(n, id, {"key": str(n), "name": f"k{n}", "framework": "jax"}): Totals() for n in (1, 2, 3)}
    for _ in range(flushes):
        changes = []
        for kernel in chance.sample(list(kernels), 2):
            ns, kernel.woke = chance.randrange(1, 10**6), time.monotonic_ns()
            change = Totals(calls=3, untimed=1, total=2 * ns, low=ns, high=ns, histogram={bucket_of(ns): 2})
            change.add(Work(2**70, ns, ns, estimated=kernel.id == 2).times(3))
            kernels[kernel].add(change)
            changes.append((kernel, change))
        log.add_calls(changes, final=False)
    return log, kernels


@pytest.mark.parametrize("can_rewrite", [True, False])
def test_a_long_log_stays_small_and_loses_nothing(tmp_path, monkeypatch, can_rewrite):
    if not can_rewrite:
        monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    log, kernels = long_log(tmp_path, 8000)
    assert (os.path.getsize(log.path) < 1.3e6, len(list(tmp_path.iterdir()))) == (can_rewrite, 1)
    killed = merge.merge(tmp_path, 0, 1)
    log.add_calls([], final=True)
    ended = merge.merge(tmp_path, 0, 1)
    assert ([build.name for build in ended.builds], only(ended.kernels, "solve").calls) == (["solve"], 6)
    for kernel, totals in kernels.items():
        expected, row = merge.kernel_row(kernel.describe(), totals, None), only(ended.kernels, kernel.name)
        assert (only(killed.kernels, kernel.name).total_s, replace(row, _activity=())) == (expected.total_s, expected)
        assert sum(window[3] for window in row._activity) == row.calls
        assert 20 < len(row._activity) <= 201


@given(st.lists(st.tuples(*[st.integers(0, 10**6)] * 4)), st.integers(1, 5))
def test_thinned_windows_keep_every_call_within_its_stretch(rows, most):
    joined = windows.thinned(rows, most)
    assert len(joined) <= most
    assert [sum(each[at] for each in joined) for at in (2, 3)] == [sum(each[at] for each in rows) for at in (2, 3)]
    assert all(any(low <= start and end <= high for low, high, *_ in joined) for start, end, *_ in rows)


def test_a_name_that_is_not_unicode_is_stored(tmp_path):
    write_log(tmp_path, "caf\udce9")
    database.save(merge.merge(tmp_path, 0, 1), tmp_path / "run.db")
    assert jitscope.load(tmp_path / "run.db").builds[0].name == "caf\\udce9"


def test_a_log_torn_anywhere_gives_what_came_before(tmp_path):
    path = tmp_path / write_log(tmp_path).path
    whole, calls = path.read_bytes(), []
    for length in [*range(0, len(whole), 7), len(whole)]:
        path.write_bytes(whole[:length])
        calls.append(sum(kernel.calls for kernel in merge.merge(tmp_path, 0, 1).kernels))
    assert calls == sorted(calls)
    assert set(calls) == {0, 2, 4, 6}


def test_a_damaged_line_is_reported(tmp_path):
    write_log(tmp_path).write("\0\0\0\n")
    assert "damaged-log" in [warning.id for warning in merge.merge(tmp_path, 0, 1).warnings]


@pytest.mark.parametrize(("old", "new"), [("total", "totam"), ('calls":', 'cells":'), ('kernel":0', 'kernel":7')])
def test_calls_that_make_no_sense_are_reported(tmp_path, old, new):
    path = tmp_path / write_log(tmp_path).path
    path.write_text(path.read_text().replace(old, new, 1))
    capture = merge.merge(tmp_path, 0, 1)
    assert (capture.kernels[0].calls, capture.warnings[0].id) == (4, "damaged-log")


def test_a_log_that_cannot_be_written_does_not_raise(tmp_path):
    write_log(tmp_path / "gone")
    assert list(tmp_path.iterdir()) == []


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    database.save(merge.merge(tmp_path, 0, 1), tmp_path / "run.db")
    with sqlite3.connect(tmp_path / "run.db") as connection:
        connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(jitscope.JitscopeError, match=r"format 99.*Upgrade jitscope"):
        jitscope.load(tmp_path / "run.db")


def test_a_truncated_recording_gets_one_message(tmp_path):
    write_log(tmp_path)
    path = tmp_path / "run.db"
    database.save(merge.merge(tmp_path, 0, 1), path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(jitscope.JitscopeError, match="damaged recording"):
        jitscope.load(path)
