"""Logs, their merging, and the recording file."""

import json
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitscope
from jitscope.model.totals import Totals
from jitscope.recorder.builds import Builds
from jitscope.recorder.kernels import Kernel
from jitscope.recorder.log import Log, encode
from jitscope.store import database, merge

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
    assert [(build.id, build.stages["parse"], build.total_s) for build in capture.builds] == [(1, 2, 2), (2, 2, 2)]
    database.save(capture, tmp_path / "run.db")
    assert database.read(tmp_path / "run.db") == capture


def test_a_name_that_is_not_unicode_is_stored(tmp_path):
    write_log(tmp_path, "caf\udce9")
    database.save(merge.merge(tmp_path, 0, 1), tmp_path / "run.db")
    assert jitscope.load(tmp_path / "run.db").builds[0].name == "caf\\udce9"


def test_a_log_torn_anywhere_gives_what_came_before(tmp_path):
    path = tmp_path / write_log(tmp_path).path
    whole, calls = path.read_bytes(), []
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        calls.append(sum(kernel.calls for kernel in merge.merge(tmp_path, 0, 1).kernels))
    assert calls == sorted(calls)
    assert set(calls) == {0, 2, 4, 6}


def test_a_damaged_line_is_reported(tmp_path):
    write_log(tmp_path).write("\0\0\0\n")
    assert "damaged-log" in [warning.id for warning in merge.merge(tmp_path, 0, 1).warnings]


def test_a_log_that_cannot_be_written_does_not_raise(tmp_path):
    write_log(tmp_path / "gone")
    assert list(tmp_path.iterdir()) == []


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    database.save(merge.merge(tmp_path, 0, 1), tmp_path / "run.db")
    with sqlite3.connect(tmp_path / "run.db") as connection:
        connection.execute("PRAGMA user_version = 2")
    connection.close()
    with pytest.raises(jitscope.JitscopeError, match=r"format 2.*Upgrade jitscope"):
        jitscope.load(tmp_path / "run.db")


def test_a_truncated_recording_gets_one_message(tmp_path):
    write_log(tmp_path)
    path = tmp_path / "run.db"
    database.save(merge.merge(tmp_path, 0, 1), path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(jitscope.JitscopeError, match="damaged recording"):
        jitscope.load(path)
