"""Runs some of Numba's own tests in this process, and appends a line of JSON as each starts and ends.

    run_tests.py PLAN.json OUTCOMES.jsonl

The plan has `tests`, a list of names, or else `modules`, whose tests are taken in a fixed random order for `seconds`
each, without those in `done`. The process exits if one test takes more than `limit` seconds.
"""

import faulthandler
import json
import random
import sys
import time
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def flattened(suite: Any) -> Iterator[unittest.TestCase]:
    for each in suite:
        if isinstance(each, unittest.TestSuite):
            yield from flattened(each)
        else:
            yield each


def tests_of(module: str) -> dict[str, unittest.TestCase]:
    """By their names. Classes that it only imports are left to their own modules."""
    found = flattened(unittest.defaultTestLoader.loadTestsFromName(module))
    tests = {f"{module}:{type(test).__name__}.{test._testMethodName}": test for test in found}
    return {name: test for name, test in tests.items() if type(test).__module__ == module}


def named(names: list[str]) -> Iterator[tuple[str, unittest.TestCase]]:
    loaded: dict[str, unittest.TestCase] = {}
    for name in names:
        if name not in loaded:
            loaded |= tests_of(name.partition(":")[0])
        yield name, loaded[name]


def sampled(modules: list[str], done: list[str], seconds: float) -> Iterator[tuple[str, unittest.TestCase]]:
    for module in modules:
        tests = sorted(tests_of(module).items())
        random.Random(module).shuffle(tests)
        deadline = time.monotonic() + seconds
        for name, test in tests:
            if name not in done and time.monotonic() < deadline:
                yield name, test


def outcome_of(test: unittest.TestCase) -> dict[str, str]:
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    problems = result.errors + result.failures
    if problems:
        return {"outcome": "failed", "message": problems[0][1]}
    return {"outcome": "skipped" if result.skipped else "passed"}


def main() -> None:
    plan = json.loads(Path(sys.argv[1]).read_text())
    tests = named(plan["tests"]) if "tests" in plan else sampled(plan["modules"], plan["done"], plan["seconds"])
    with open(sys.argv[2], "a", buffering=1) as outcomes:
        for name, test in tests:
            print(json.dumps({"test": name, "outcome": "crashed or hung"}), file=outcomes)
            faulthandler.dump_traceback_later(plan["limit"], exit=True, file=sys.__stderr__)
            print(json.dumps({"test": name, **outcome_of(test)}), file=outcomes)
    faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
