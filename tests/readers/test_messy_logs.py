"""What holds for every format, however the log was saved or damaged."""

import math
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers.samples import ALL, GCC, NVCC, OPT_14, RULE, TRACE, event, times, trace

from jitscope import readers
from jitscope.model.errors import JitscopeError

each_format = pytest.mark.parametrize("text", ALL.values(), ids=ALL)
NOISE = "[ 50%] Building CXX object k.o\nk.c:3:1: warning: unused 'x' (12.5%)\n-----\nTOTAL: 1.50 3 files\n"


def each_line(template):
    return lambda text: "".join(template.format(line, 7 * n) for n, line in enumerate(text.splitlines()))


SAVED_AS = {
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text),
    "CRLF": each_line("{0}\r\n"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "Latin-1 around it": lambda text: b"caf\xe9\n" + text.encode(),
    "no-break spaces": lambda text: text if text == TRACE else text.replace(" ", "\xa0"),
    "no last newline": str.rstrip,
    "colour": each_line("\x1b[1;32m{0}\x1b[0m\x1b[K\n"),
    "GitHub Actions": each_line("2025-01-31T10:00:00.{1:07}Z {0}\n"),
    "Jenkins": each_line("[10:00:{1:02}] {0}\n"),
    "Docker": each_line("#12 {1}.25 {0}\n"),
    "Python logging": each_line("2025-01-31 10:00:00,{1:03} INFO build: {0}\n"),
    "output around it": lambda text: NOISE + text + NOISE,
    "output within it": each_line("{0}\n[{1}/900] Building k.o\n"),
}


@each_format
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_the_result_is_the_same(read, text, save):
    plain = read(text)
    assert (plain.command, plain.warnings) == (["build.log"], [])
    assert read(save(text)) == plain


@each_format
def test_many_reports_add_up(read, text):
    one, three = read(text), read((text + NOISE) * 3)
    assert times(three.passes) == pytest.approx({row.name: 3 * row.total_s for row in one.passes})
    assert {row.name: row.runs for row in three.passes} == {row.name: 3 * row.runs for row in one.passes}
    assert three.wall_s == (one.wall_s and pytest.approx(3 * one.wall_s))


def test_several_compilers_in_one_log(read):
    assert read(GCC + OPT_14 + TRACE).wall_s == pytest.approx(2.04 + 0.6 + 0.002)
    assert {row.tool for row in read("".join(ALL.values())).passes} == {"llvm", "clang", "gcc", "nvcc"}


@pytest.mark.parametrize(
    ("text", "after", "before"),
    [(OPT_14, "GVNPass\n", "Total\n"), (GCC, "(  6%)\n preprocessing", "25M"), (NVCC, "40.0000 , ms", "2.5000")],
    ids=["llvm", "gcc", "nvcc"],
)
def test_a_cut_at_any_byte_keeps_whole_rows_and_warns(read, text, after, before):
    whole = times(read(text).passes)
    for end in range(text.index(after) + len(after), text.index(before)):
        capture = read(text[:end])
        assert [notice.id for notice in capture.warnings] == ["cut-off-report"]
        assert capture.passes
        assert all(0 < seconds <= whole[name] for name, seconds in times(capture.passes).items())


def test_a_cut_trace_keeps_the_events_before_the_cut(read):
    capture = read(TRACE[: TRACE.index("GVNPass")])
    assert (times(capture.passes), capture.wall_s) == ({"Frontend": 0.0008, "Source": 0.0002}, None)
    assert "build.log" in capture.warnings[0].message


@pytest.mark.parametrize(("text", "name"), [(OPT_14, "GVNPass"), (GCC, "tree PRE")], ids=["llvm", "gcc"])
def test_the_tail_of_a_log(read, text, name):
    capture = read(text[text.rindex("\n", 0, text.index(name)) :])
    assert times(capture.passes)[name] == times(read(text).passes)[name]
    assert capture.warnings


@pytest.mark.parametrize("content", ["", NOISE, "{}", b"\x7fELF\0\xff", f"{RULE}\n Statistics Collected\n{RULE}\n"])
def test_anything_else_names_the_file_and_the_formats(read, content):
    with pytest.raises(JitscopeError, match=r"build\.log is not a jitscope recording.*GCC -ftime-report"):
        read(content)


def test_paths_that_cannot_be_read(tmp_path):
    with pytest.raises(JitscopeError, match="a folder"):
        readers.read(tmp_path)
    with pytest.raises(JitscopeError, match="Cannot read"):
        readers.read(tmp_path / "missing")


def assert_sound(read, content):
    try:
        capture = read(content)
    except JitscopeError:
        return
    values = [capture.wall_s, *(value for row in capture.passes for value in (row.total_s, row.user_s, row.system_s))]
    assert all(value is None or (math.isfinite(value) and value >= 0) for value in values)
    "".join(row.name for row in capture.passes).encode()


FRAGMENTS = [b"9" * 5000, b"1e999", b"NaN", b"-", b"\n", b"\0", b'"', b"[", b"\\ud800", b"\x1b[", b"Total", b","]
EDITS = st.tuples(st.floats(0, 1), st.integers(0, 90), st.sampled_from(FRAGMENTS) | st.binary(max_size=4))


@each_format
@settings(derandomize=True, deadline=None, max_examples=100)
@given(edits=st.lists(EDITS, max_size=5))
def test_fuzz(read, text, edits):
    data = bytearray(text.encode())
    for where, length, new in edits:
        start = int(where * len(data))
        data[start : start + length] = new
    assert_sound(read, bytes(data))


@pytest.mark.parametrize("value", [math.nan, math.inf, -1, 10**400, "1", None, [], {}], ids=lambda v: str(v)[:4])
@pytest.mark.parametrize("key", ["ts", "dur", "name", "tid", "ph", "args"])
def test_odd_values_in_a_trace(read, key, value):
    assert_sound(read, trace([event("Frontend", 0, 5), event("RunPass", 1, 1) | {key: value}]))


@pytest.mark.parametrize(
    "piece",
    ["1", " ", "-", "[", "\x1b[", ": 0.10 ( 1%)", "0.1000 ( 1.0%) ", "nvcc , ", '"traceEvents":[{', "TOTAL : ", OPT_14],
    ids=lambda piece: ascii(piece[:14]),
)
def test_repetition_does_not_take_quadratic_time(read, piece):
    long_line = piece * (15_000 // len(piece))
    start = time.process_time()
    assert_sound(read, GCC + NVCC + '{"traceEvents":[' + long_line * 10 + f"\n{long_line}%)" * 10)
    assert time.process_time() - start < 3
