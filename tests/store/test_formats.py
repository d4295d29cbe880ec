"""Format 2 adds the cache's entries, and files of format 1 are migrated as they are read."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import jitscope
from jitscope.model.records import CacheEntry
from jitscope.recorder.log import Log, line
from jitscope.store import database, jobs, merge

FORMAT_1 = Path(__file__).with_name("format-1")
FIRST, SECOND = (f"{'a' * 40}/{digit * 40}" for digit in "12")


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("name", ["run.db", "sweep.db", "killed.db.logs-0", "ended.db.logs-0"])
def test_format_1_loses_nothing_on_its_way_to_format_2(tmp_path, name):
    path = FORMAT_1 / name
    old = jobs.read(path) if path.is_dir() else database.read(path)
    assert (old.format, old.entries, old.recipes, old.setups) == (1, [], [], [])
    assert old.builds or old.cases
    database.save(old, tmp_path / "new.db")
    assert database.read(tmp_path / "new.db") == replace(old, format=2)


def test_entries_of_all_logs_are_kept_once_each(tmp_path):
    Log(str(tmp_path)).write(line("entry", name=FIRST) * 2)
    Log(str(tmp_path)).write(line("entry", name=SECOND) + line("entry", name=FIRST))
    database.save(merge.merge(tmp_path, 0, 1), tmp_path / "run.db")
    assert database.read(tmp_path / "run.db").entries == [CacheEntry(name=FIRST), CacheEntry(name=SECOND)]


def test_a_name_that_is_no_entrys_is_damage(tmp_path):
    Log(str(tmp_path)).write(line("entry", name="../notes") + line("entry", name=FIRST))
    capture = merge.merge(tmp_path, 0, 1)
    assert capture.entries == [CacheEntry(name=FIRST)]
    assert "damaged-log" in [warning.id for warning in capture.warnings]

    database.save(capture, tmp_path / "run.db")
    execute(tmp_path / "run.db", "UPDATE entries SET name = '../notes'")
    with pytest.raises(jitscope.JitscopeError, match=r"damaged recording.*cache entry"):
        jitscope.load(tmp_path / "run.db")


@pytest.mark.parametrize(("version", "fault"), [(2, "`entries` is missing"), (0, "no format"), (-1, "no format")])
def test_a_file_must_have_the_tables_of_the_format_that_it_names(tmp_path, version, fault):
    path = shutil.copy(FORMAT_1 / "run.db", tmp_path)
    execute(path, f"PRAGMA user_version = {version}")
    with pytest.raises(jitscope.JitscopeError, match=fault):
        jitscope.load(path)


def test_a_table_that_its_format_lacks_is_not_read(tmp_path):
    path = Path(shutil.copy(FORMAT_1 / "run.db", tmp_path))
    execute(path, f"CREATE VIEW entries AS SELECT '{FIRST}' AS name")
    assert database.read(path).entries == []
