"""Runs Numba's own test suite plain, with an empty cache and with a full one, and compares the outcomes.

Every module of the suite gets the same time, in which its tests are taken in a fixed random order; there are as many
rounds of that as it takes to reach the number of tests. The cached runs then repeat each plain process. The exit status
is 1 for a difference that `differences.toml` does not explain, and for any crash or hang.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

import jitscope

HERE = Path(__file__).parent
MODULES_PER_PROCESS = 8  # so that a build follows many unrelated ones
PLAIN_LIMIT_S = 20  # a slower test is left out
CACHED_LIMIT_S = 300  # a slower one has hung
LOST = "crashed or hung"

Outcomes = dict[str, dict[str, str]]  # by the test's name, in the order in which they ran


@dataclass
class Run:
    """What the processes of one kind of run came to."""

    outcomes: Outcomes = field(default_factory=dict)
    builds: Counter[str] = field(default_factory=Counter)  # by what the cache did
    faults: set[str] = field(default_factory=set)


def all_modules() -> list[str]:
    root = Path(find_spec("numba").origin).parent
    paths = [path for path in sorted(root.glob("tests/**/test_*.py")) if "gdb" not in path.parts]
    return [".".join(path.relative_to(root.parent).with_suffix("").parts) for path in paths]


def run_process(folder: Path, plan: dict, launcher: list[str], cache: Path) -> Outcomes:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "plan.json").write_text(json.dumps(plan))
    outcomes = folder / "outcomes.jsonl"
    outcomes.write_text("")
    env = os.environ | {"JITSCOPE_CACHE_DIR": str(cache), "NUMBA_CACHE_DIR": str(folder / "numba")}
    command = [sys.executable, *launcher, str(HERE / "run_tests.py"), "plan.json", outcomes.name]
    with open(folder / "output.txt", "w") as output:
        subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    lines = map(json.loads, outcomes.read_text().splitlines())
    return {line["test"]: line for line in lines}


def sample(folder: Path, modules: list[str], done: list[str], seconds: float) -> list[Outcomes]:
    """One round of some modules, run plain. It takes a new process after each test that is too slow or crashes."""
    processes = []
    while modules:
        plan = {"modules": modules, "done": done, "seconds": seconds, "limit": PLAIN_LIMIT_S}
        outcomes = run_process(folder, plan, [], folder)
        processes.append(outcomes)
        lost = [name for name, each in outcomes.items() if each["outcome"] == LOST]
        if not lost:
            break
        modules = modules[modules.index(lost[0].partition(":")[0]) + 1 :]
    return processes


def run_plain(options: argparse.Namespace, pool: ThreadPoolExecutor) -> list[Outcomes]:
    """The outcomes of each process. They are kept in the folder, since they do not depend on jitscope."""
    kept = options.folder / "plain.json"
    processes: list[Outcomes] = json.loads(kept.read_text()) if kept.exists() else []
    modules = options.modules or all_modules()
    groups = [modules[at : at + MODULES_PER_PROCESS] for at in range(0, len(modules), MODULES_PER_PROCESS)]
    while sum(len(that_ran(each)) for each in processes) < options.tests:
        done = [name for outcomes in processes for name in outcomes]
        folders = [options.folder / f"plain-{number}" for number in range(len(groups))]
        jobs = [pool.submit(sample, *each, done, options.seconds) for each in zip(folders, groups, strict=True)]
        new = [outcomes for job in jobs for outcomes in job.result() if outcomes]
        if not new:
            break
        processes += new
        kept.write_text(json.dumps(processes))
    return processes


def that_ran(outcomes: Outcomes) -> list[str]:
    return [name for name, each in outcomes.items() if each["outcome"] in ("passed", "failed")]


def run_cached(folder: Path, tests: list[str], cache: Path, run: Run) -> None:
    launcher = ["-m", "jitscope", "run", "--cache", "-q", "-o", "run.db"]
    while tests:
        outcomes = run_process(folder, {"tests": tests, "limit": CACHED_LIMIT_S}, launcher, cache)
        outcomes = outcomes or {tests[0]: {"outcome": LOST}}
        run.outcomes |= outcomes
        tests = tests[len(outcomes) :]
        recording = jitscope.load(folder / "run.db")
        run.builds.update(build.cache for build in recording.builds if build.cache != "off" and not build.failed)
        run.faults |= {each.message for each in recording.warnings if each.id.startswith(("hook-", "cache-"))}


def report(plain: Outcomes, runs: dict[str, Run]) -> bool:
    """Print the comparison, and return whether all is well."""
    known = tomllib.loads((HERE / "differences.toml").read_text())["difference"]
    explained: dict[str, set[str]] = {}
    is_well = True
    for kind, run in runs.items():
        for name, found in run.outcomes.items():
            if found["outcome"] == plain[name]["outcome"]:
                continue
            reasons = [each["reason"] for each in known if any(fnmatch(name, f"*.{test}") for test in each["tests"])]
            if reasons and found["outcome"] != LOST:
                explained.setdefault(reasons[0], set()).add(name)
            else:
                is_well = False
                print(f"{name}: {plain[name]['outcome']} plain, {found['outcome']} {kind}\n{found.get('message', '')}")
        for fault in run.faults:
            is_well = False
            print(f"{kind}: {fault}")
    for reason, names in explained.items():
        print(f"{reason}", *sorted(names), sep="\n    ")

    modules = {name.partition(":")[0] for name in runs["warm"].outcomes}
    differing = len(set().union(*explained.values()))
    print(f"\n{len(runs['warm'].outcomes):,} tests from {len(modules)} modules; {differing} differ for a listed reason")
    for kind, run in runs.items():
        total = run.builds.total()
        shares = [f"{run.builds[each] / max(total, 1):.1%} {each}" for each in ("hit", "miss", "refused")]
        print(f"{kind}: {total:,} builds; {', '.join(shares)}")
    return is_well


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="such as numba.tests.test_recursion; by default, all")
    parser.add_argument("--tests", type=int, default=2000, help="the least number to run, if there are that many")
    parser.add_argument("--seconds", type=float, default=4, help="for each module in each round")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="keep the output here, and reuse the plain runs that it holds")
    options = parser.parse_args()
    runs = {"cold": Run(), "warm": Run()}
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.workers) as pool:
        options.folder = (options.folder or Path(temporary)).absolute()
        processes = run_plain(options, pool)

        def run_twice(number: int) -> None:
            for kind, run in runs.items():
                run_cached(options.folder / f"{kind}-{number}", that_ran(processes[number]), Path(temporary, "c"), run)

        list(pool.map(run_twice, range(len(processes))))
    plain = {name: outcome for outcomes in processes for name, outcome in outcomes.items()}
    return 0 if report(plain, runs) else 1


if __name__ == "__main__":
    sys.exit(main())
