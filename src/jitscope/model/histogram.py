"""Log-linear buckets for durations in nanoseconds: 32 per power of two, so a midpoint is within 1.6%."""

from __future__ import annotations

SUB_BITS = 5
SUB_BUCKETS = 1 << SUB_BITS


def bucket_of(ns: int) -> int:
    if ns < SUB_BUCKETS:
        return ns
    shift = ns.bit_length() - 1 - SUB_BITS
    return shift * SUB_BUCKETS + (ns >> shift)


def midpoint(bucket: int) -> float:
    if bucket < SUB_BUCKETS:
        return bucket
    shift = bucket // SUB_BUCKETS - 1
    return ((SUB_BUCKETS + bucket % SUB_BUCKETS) << shift) + ((1 << shift) - 1) / 2


def median(counts: dict[int, int]) -> float:
    """The median of a histogram that is not empty."""
    total, seen, middle = sum(counts.values()), 0, []
    for bucket in sorted(counts):
        before, seen = seen, seen + counts[bucket]
        middle += [midpoint(bucket) for rank in ((total - 1) // 2, total // 2) if before <= rank < seen]
    return sum(middle) / 2
