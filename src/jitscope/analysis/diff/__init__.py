"""What changed between two recordings. `comparison.py` puts together what the other modules find."""

from jitscope.analysis.diff.comparison import Diff, compare

__all__ = ["Diff", "compare"]
