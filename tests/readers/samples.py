"""Reports in each compiler's format, with times chosen so that the right answer is plain."""

import json

RULE = "===" + "-" * 73 + "==="
PASSES = "Pass execution timing report"
ANALYSES = "Analysis execution timing report"
TIMES = ("User Time", "System Time", "User+System", "Wall Time")
_HEADINGS = {
    "User Time": "   ---User Time---",
    "System Time": "   --System Time--",
    "User+System": "   --User+System--",
    "Wall Time": "   ---Wall Time---",
    "Mem": "  ---Mem---",
    "Instr": "  ---Instr---",
}
_SHARES = {"User Time": 0.5, "System Time": 0.25, "User+System": 0.75, "Wall Time": 1.0}


def llvm_table(title, rows, columns=TIMES, stated=True):
    """`rows` are pairs of a name and wall seconds. User time is half of that, system time a quarter."""
    total = sum(seconds for _, seconds in rows)
    lines = [RULE, title.center(80).rstrip(), RULE]
    if stated:
        lines.append(f"  Total Execution Time: {total * 0.75:.4f} seconds ({total:.4f} wall clock)")
    lines += ["", "".join(_HEADINGS[column] for column in columns) + "  --- Name ---"]
    for name, seconds in [*sorted(rows, key=lambda row: -row[1]), ("Total", total)]:
        lines.append("".join(_cell(column, seconds, total) for column in columns) + "  " + name)
    return "\n".join(lines) + "\n\n"


def _cell(column, seconds, total):
    if column not in _SHARES:
        return f"  {round(seconds * 1e6) * (-1 if column == 'Mem' else 1):9d}"
    return f"  {seconds * _SHARES[column]:7.4f} ({100 * seconds / total:5.1f}%)" if total else "        -----     "


def gcc_report(rows, total):
    lines = ["", "Time variable                                   usr           sys          wall           GGC"]
    for name, seconds in rows:
        times = "".join(f"{seconds * share:7.2f} ({seconds / total:4.0%})" for share in (0.5, 0.25, 1))
        lines.append(f" {name:35}:{times}  1576k (  6%)")
    lines.append(f" {'TOTAL':35}:{total / 2:7.2f}       {total / 4:7.2f}       {total:7.2f}           25M")
    return "\n".join(lines) + "\n"


def event(name, start, length, **more):
    return {"pid": 7, "tid": 7, "ph": "X", "ts": start, "dur": length, "name": name, **more}


def trace(events):
    return json.dumps({"traceEvents": events, "beginningOfTime": 1}, separators=(",", ":")) + "\n"


OPT_14 = llvm_table(
    f"... {PASSES} ...",
    [
        ("ModuleInlinerWrapperPass", 0.64),
        ("DevirtSCCRepeatedPass", 0.62),
        ("InstCombinePass", 0.4),
        ("GVNPass", 0.2),
        ("LoopAnalysis", 0.04),
    ],
)
_MACHINE_CODE = [("X86 DAG->DAG Instruction Selection", 0.2), ("Greedy Register Allocator #2", 0.08)]
_SELECTION = llvm_table("Instruction Selection and Scheduling", [("DAG Combining 1", 0.12)])
CLANG_14 = (
    OPT_14
    + llvm_table(
        "Miscellaneous Ungrouped Timers",
        [("Code Generation Time", 1.0), ("LLVM IR Generation Time", 0.4)],
        stated=False,
    )
    + _SELECTION
    + llvm_table(f"... {PASSES} ...", _MACHINE_CODE)
    + llvm_table("Clang front-end time report", [("Clang front-end timer", 4.0)])
)
CLANG_21 = (
    _SELECTION
    + llvm_table(ANALYSES, [("LoopAnalysis", 0.04)])
    + llvm_table(PASSES, [("GVNPass", 0.6), *_MACHINE_CODE])
    + llvm_table("Clang time report", [("Front end", 3.0), ("Optimizer", 0.68), ("Machine code generation", 0.32)])
)
GCC = gcc_report(
    [
        ("phase setup", 0.04),
        ("phase parsing", 1.2),
        ("phase opt and generate", 0.8),
        ("|name lookup", 0.4),
        ("callgraph functions expansion", 0.6),
        ("callgraph ipa passes", 0.2),
        ("parser (global)", 0.8),
        ("`- preprocessing", 0.4),
        ("preprocessing", 0.4),
        ("tree PRE", 0.8),
    ],
    total=2.04,
)
NVCC = """\
source file name , phase name , phase input files , phase output file , arch , tool, metric , unit
a.cu , gcc (preprocessing 1) , a.cu  , a.ii , compute_80 , nvcc , 100.0000 , ms
a.cu , cicc ,  a.ii  , a.ptx , compute_80 , nvcc , 500.0000 , ms
a.cu , ptxas , a.ptx  , a.sm_80.cubin , sm_80 , nvcc , 40.0000 , ms
a.cu , ptxas , a.ptx  , a.sm_90.cubin , sm_90 , nvcc , 60.0000 , ms
 , nvcc (driver) ,  , a.o ,  , nvcc , 2.5000 , ms
"""
TRACE = trace(
    [
        event("Source", 100, None, ph="b"),
        event("Source", 300, None, ph="e"),
        event("Frontend", 0, 1000),
        event("GVNPass", 1100, 300),
        event("PassManager<Function>", 1100, 300),
        event("RunPass", 1500, 200, args={"detail": "Greedy Register Allocator"}),
        event("Backend", 1000, 900),
        event("ExecuteCompiler", 0, 2000),
        event("Total Frontend", 0, 1000, tid=8),
        event("process_name", 0, None, ph="M"),
    ]
)
ALL = {"opt14": OPT_14, "clang14": CLANG_14, "clang21": CLANG_21, "gcc": GCC, "nvcc": NVCC, "trace": TRACE}


def times(passes):
    return {row.name: round(row.total_s, 7) for row in passes}
