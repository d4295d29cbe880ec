import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers.samples import GCC, NVCC, TRACE, event, times, trace

from jitscope.model.errors import JitscopeError


def test_real_gcc_rows_add_up_to_its_total(read, tmp_path):
    loop = "for (int i = 0; i < n; i++) a[i] = a[i] * a[n - i] + i;"
    (tmp_path / "k.c").write_text("".join(f"void f{i}(double *a, int n) {{ n += {i}; {loop} }}\n" for i in range(60)))
    command = ["gcc", "-O3", "-c", "k.c", "-ftime-report"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stderr
    capture = read(report)
    assert not capture.warnings
    assert {row.tool for row in capture.passes} == {"gcc"}
    assert sum(row.total_s for row in capture.passes) == pytest.approx(capture.wall_s, rel=0.2, abs=0.03)


def test_gcc_overlapping_rows_are_left_out(read):
    capture = read(GCC)
    assert times(capture.passes) == {"parser (global)": 0.8, "tree PRE": 0.8, "preprocessing": 0.4, "other": 0.04}
    assert (capture.wall_s, capture.passes[0].user_s, capture.passes[0].system_s) == (2.04, 0.4, 0.2)


@pytest.mark.parametrize(
    ("header", "row", "total"),
    [
        ("Execution times (seconds)", "0.20 (50%) usr 0.10 (9%) sys 0.40 (99%) wall 9 kB (1%) ggc", "0.2 0.1 0.4 9 kB"),
        ("Time variable      wall     GGC", "0.40 (100%)  19M ( 79%)", "0.40   25M"),
    ],
)
def test_other_gcc_layouts(read, header, row, total):
    capture = read(f"{header}\n tree PRE : {row}\n TOTAL : {total}\n")
    assert (times(capture.passes), capture.wall_s, capture.warnings) == ({"tree PRE": 0.4}, 0.4, [])


def test_interleaved_gcc_reports(read):
    assert read("".join(line * 2 for line in GCC.splitlines(keepends=True))) == read(GCC * 2)


def test_nvcc(read):
    capture = read(NVCC)
    assert times(capture.passes) == {"cicc": 0.5, "gcc (preprocessing 1)": 0.1, "ptxas": 0.1, "nvcc (driver)": 0.0025}
    assert (capture.wall_s, capture.passes[2].runs) == (None, 2)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_nvcc_saved_by_a_spreadsheet(read, separator):
    assert read(re.sub(" *, *", separator, NVCC)) == read(NVCC)


@pytest.mark.parametrize("edit", [lambda cells: cells[::-1], lambda cells: [*cells, "note"]], ids=["moved", "added"])
def test_nvcc_with_other_columns(read, edit):
    edited = "".join(",".join(edit(line.split(","))) + "\n" for line in NVCC.splitlines())
    assert times(read(edited).passes) == pytest.approx(times(read(NVCC).passes))


def test_nvcc_without_its_phases_is_refused(read):
    with pytest.raises(JitscopeError, match="'phase name' is missing"):
        read(re.sub(r"(?m)^([^,]*),[^,]*", r"\1", NVCC))


def test_nvcc_file_names_with_commas(read):
    assert read(NVCC.replace("a.", "a,b.")) == read(NVCC)


def test_trace_events_keep_their_own_time(read):
    capture = read(TRACE)
    assert {row.name: (row.tool, round(row.total_s * 1e6)) for row in capture.passes} == {
        "ExecuteCompiler": ("clang", 100),
        "Frontend": ("clang", 800),
        "Source": ("clang", 200),
        "Backend": ("clang", 400),
        "PassManager<Function>": ("llvm", 0),
        "GVNPass": ("llvm", 300),
        "Greedy Register Allocator": ("llvm", 200),
    }
    assert capture.wall_s == 0.002


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1))
def test_each_moment_of_a_trace_counts_once(read, spans):
    capture = read(trace([event("Source", start, length) for start, length in spans]))
    covered = {moment for start, length in spans for moment in range(start, start + length)}
    assert capture.passes[0].total_s * 1e6 == pytest.approx(len(covered))


def test_another_profilers_trace_is_refused(read):
    with pytest.raises(JitscopeError, match="-ftime-trace"):
        read(trace([event("main (app.py:1)", 0, 10)]))
