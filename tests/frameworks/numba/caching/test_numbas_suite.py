"""A small part of `make test-numba`: Numba's own tests come out the same plain, on a miss and on a hit."""

import re
import sys
from pathlib import Path

COMPARE = Path(__file__).parents[4] / "scripts/numba_suite/compare.py"
MODULES = ("recursion", "func_lifetime", "enums", "extending_types", "warnings")


def test_the_outcomes_are_the_same_and_most_builds_hit(sandbox):
    modules = [f"numba.tests.test_{name}" for name in MODULES]
    done = sandbox.call([sys.executable, COMPARE, "--seconds", "300", "--tests", "1", *modules])
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) tests from 5 modules; 0 differ", done.stdout)[1]) > 40
    assert float(re.search(r"warm: .* ([\d.]+)% hit, 0.0% miss", done.stdout)[1]) > 60
