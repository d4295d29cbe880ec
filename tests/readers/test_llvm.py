import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers.samples import ANALYSES, CLANG_14, CLANG_21, OPT_14, PASSES, TIMES, llvm_table, times

from jitscope.readers import llvm

# In a process of its own, because LLVM's timers cannot be turned off again.
LLVMLITE = """
import time
import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
machine = llvm.Target.from_default_triple().create_target_machine()
body = "".join(f"%v{i + 1} = {('mul', 'xor', 'add')[i % 3]} i64 %v{i}, %x\\n" for i in range(300))
source = "".join(f"define i64 @f{n}(i64 %v0, i64 %x) {{ {body} ret i64 %v300 }}" for n in range(10))
module = llvm.parse_assembly(source)
builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
manager = builder.getModulePassManager()
builder.start_pass_timing()
start = time.perf_counter()
manager.run(module, builder)
print(time.perf_counter() - start, builder.finish_pass_timing(), sep="\\f", end="\\f")
llvm.set_time_passes(True)
start = time.perf_counter()
machine.emit_object(module)
print(time.perf_counter() - start, llvm.report_and_reset_timings(), sep="\\f")
"""


def test_real_reports_agree_with_an_independent_clock():
    output = subprocess.run([sys.executable, "-c", LLVMLITE], capture_output=True, text=True, check=True).stdout
    optimise_s, optimiser, emit_s, machine_code = output.split("\f")
    assert {table.kind for table in llvm.tables(optimiser)} == {"pass", "analysis"}
    for clock_s, report in ((optimise_s, optimiser), (emit_s, machine_code)):
        rows = llvm.passes(llvm.tables(report), build=3)
        assert 0.3 < sum(row.total_s for row in rows if row.kind == "pass") / float(clock_s) < 1.1
        assert all(row.build == 3 and "#" not in row.name for row in rows)


def test_text_without_tables():
    assert llvm.tables("") == llvm.tables(f"grep '{PASSES}'\n") == []


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    rows=st.dictionaries(
        st.sampled_from(["GVNPass", "Live DEBUG_VALUE analysis", "Require<llvm::A, llvm::B>", "2 Address (x)"]),
        st.integers(1, 10**7).map(lambda steps: steps * 0.0004),
        min_size=1,
    ),
    left_out=st.sets(st.sampled_from([*TIMES[:3], "Mem", "Instr"])),
)
def test_any_columns_are_read_back(rows, left_out):
    columns = [column for column in (*TIMES, "Mem", "Instr") if column not in left_out]
    [table] = llvm.tables(llvm_table(PASSES, list(rows.items()), columns))
    assert (table.title, table.kind, table.complete) == (PASSES, "pass", True)
    assert {row.name: row.total_s for row in table.rows} == pytest.approx(rows)
    assert table.total_s == pytest.approx(sum(rows.values()))
    for row in table.rows:
        assert row.user_s == (None if "User Time" in left_out else pytest.approx(row.total_s / 2))
        assert row.system_s == (None if "System Time" in left_out else pytest.approx(row.total_s / 4))
        assert row.instructions == (None if "Instr" in left_out else round(row.total_s * 1e6))
        assert row.wall_percent == pytest.approx(100 * row.total_s / table.total_s, abs=0.051)


def test_dashes():
    [table] = llvm.tables(llvm_table(PASSES, [("GVNPass", 0)]))
    assert table.complete
    assert table.rows == [llvm.Row(name="GVNPass", total_s=0)]


def test_small_rows_are_recovered_from_their_percentage():
    [table] = llvm.tables(llvm_table(PASSES, [("GVNPass", 0.00396), ("DCEPass", 0.00004)]))
    small = table.rows[1]
    assert (small.total_s, small.user_s, small.system_s) == pytest.approx((4e-5, 2e-5, 1e-5))


def test_passes_listed_twice_count_once():
    text = llvm_table(PASSES, [("GVNPass", 0.3), ("DCEPass", 0.1)] * 2)
    [table] = llvm.tables(text + "\n")
    assert table.listed_twice
    assert table.total_s == pytest.approx(0.4)
    assert [row.wall_percent for row in table.rows] == pytest.approx([75, 25])
    assert times(llvm.passes(llvm.tables(text[: text.rindex("DCEPass")]), None)) == {"GVNPass": 0.3, "DCEPass": 0.1}


def test_numbered_runs_are_not_taken_for_double_listing():
    [row] = llvm.passes(llvm.tables(llvm_table(PASSES, [("GVNPass #1", 0.3), ("GVNPass #2", 0.3)])), None)
    assert (row.name, row.runs, row.total_s) == ("GVNPass", 2, 0.6)


def test_wrappers_are_left_out_and_analyses_marked(read):
    capture = read(OPT_14)
    assert {row.name: row.kind for row in capture.passes} == {
        "InstCombinePass": "pass",
        "GVNPass": "pass",
        "LoopAnalysis": "analysis",
    }
    assert capture.wall_s == pytest.approx(0.6)


def test_analyses_do_not_add_to_the_total(read):
    capture = read(llvm_table(PASSES, [("GVNPass", 0.4)]) + llvm_table(ANALYSES, [("BasicAA", 0.1)]))
    assert (capture.wall_s, times(capture.passes)) == (0.4, {"GVNPass": 0.4, "BasicAA": 0.1})


def test_clang_timers_keep_their_own_time(read):
    capture = read(CLANG_14)
    assert times(row for row in capture.passes if row.tool == "clang") == {
        "Clang front-end timer": 2.6,
        "LLVM IR Generation Time": 0.4,
        "Code Generation Time": 0.12,
    }


@pytest.mark.parametrize("text", [CLANG_14, CLANG_21], ids=["14", "21"])
def test_clang_rows_add_up_to_the_compile(read, text):
    capture = read(text)
    assert capture.wall_s == 4.0
    assert sum(row.total_s for row in capture.passes if row.kind == "pass") == pytest.approx(4.0)
    assert "DAG Combining 1" not in times(capture.passes)


def test_tables_before_a_clang_report_are_not_part_of_it(read):
    assert read(OPT_14 + CLANG_14).wall_s == pytest.approx(4.6)


def test_a_table_of_unknown_timers_is_read_when_alone(read):
    text = llvm_table("My Compiler", [("lowering", 0.2)])
    assert llvm.tables(text)[0].title == "My Compiler"
    assert times(read(text).passes) == {"lowering": 0.2}


def test_a_cut_between_clang_tables_is_noticed(read):
    assert read(CLANG_14[: CLANG_14.index("Clang front-end")]).warnings
