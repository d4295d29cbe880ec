"""Intervals, the stopping rule and verdicts, on made-up samples and a made-up clock."""

import itertools
import math

import numpy as np
import pytest
from scipy.signal import lfilter

from jitscope.stats import paired, stopping
from jitscope.stats.intervals import FEWEST, drift, median_interval


def ticking(step):
    ticks = itertools.count()
    return lambda: next(ticks) * step


@pytest.mark.parametrize(("count", "correlation"), [(6, 0), (15, 0), (200, 0), (400, 0.9), (2000, 0.98)])
def test_the_interval_holds_the_true_median(count, correlation):
    noise = np.random.default_rng(1).normal(size=(300, 500 + count))
    series = np.exp(0.02 * lfilter([1], [1, -correlation], noise)[:, 500:])
    held = [low <= 1 <= high for _, low, high in map(median_interval, series)]
    assert np.mean(held) >= 0.93


def test_outliers_do_not_widen_the_interval():
    samples = np.random.default_rng(2).normal(1, 0.01, 300)
    samples[::20] = 50
    _, low, high = median_interval(samples)
    assert 0.99 < low < high < 1.01


def test_drift_is_told_from_noise():
    noise = np.random.default_rng(3).normal(1, 0.02, 500)
    assert drift(noise) is None
    assert drift(noise + np.linspace(0, 0.2, 500)) == pytest.approx(0.14, abs=0.02)


def test_steady_samples_stop_early_and_drifting_ones_at_the_limit():
    chance, steps = np.random.default_rng(4), itertools.count()
    assert len(stopping.collect(lambda: chance.normal(0, 0.01), 5, ticking(0.01))) == 30
    drifting = stopping.collect(lambda: chance.normal(next(steps) * 0.002, 0.01), 5, ticking(0.01))
    assert 495 <= len(drifting) <= 500


def test_the_minimum_of_samples_is_taken_past_the_limit():
    assert len(stopping.collect(lambda: 0.0, 5, ticking(10))) == FEWEST


def verdicts(slowdown, trials=100):
    """On a machine whose speed wanders, and where the second of two calls is always the faster."""
    chance = np.random.default_rng(5)
    for _ in range(trials):
        load = iter(np.exp(np.cumsum(chance.normal(0, 0.01, 1200)) + chance.normal(0, 0.03, 1200)) * ([1.02, 1] * 600))
        yield paired.interleave(load.__next__, lambda: next(load) * slowdown, 5, ticking(0.01)).verdict  # noqa: B023


def test_equal_kernels_rarely_differ_and_five_percent_is_found():
    assert sum(verdict in ("faster", "slower") for verdict in verdicts(1.0)) <= 5
    assert sum(verdict == "slower" for verdict in verdicts(1.05)) >= 90


def test_each_side_goes_first_about_half_of_the_time():
    calls = []
    paired.interleave(lambda: calls.append("old") or 1.0, lambda: calls.append("new") or 1.0, 5, ticking(0.001))
    assert 0.3 < calls[::2].count("old") / len(calls[::2]) < 0.7


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [([0.5] * 6, "faster"), ([1.1] * 6, "slower"), ([0.99, 1.01] * 3, "same"), ([0.8, 1.3] * 3, "unclear")],
)
def test_verdicts(ratios, verdict):
    assert paired.judge(list(map(math.log, ratios))).verdict == verdict
