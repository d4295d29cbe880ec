"""Which gaps before a launch are PoCL's compiles. The times are given, so that every speed of processor is covered."""

import os

import pytest

from jitscope.frameworks.pyopencl import pocl

MS = 1_000_000
EPOCH = 1_800_000_000 * 10**9


@pytest.fixture
def write_library(tmp_path, monkeypatch):
    """Puts a library of the kernel `step` where PoCL would, at a time in milliseconds."""
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("POCL_KERNEL_CACHE", raising=False)

    def write(at_ms):
        path = tmp_path / "AB" / "PROGRAM" / "step" / f"{at_ms}-1-1-goffs0" / "step.so"
        path.parent.mkdir(parents=True)
        path.touch()
        os.utime(path, ns=(EPOCH + at_ms * MS,) * 2)

    return write


def compiles_among(*gaps_ms, kernel="step"):
    compiles = pocl.LaunchCompiles()
    assert all((end - start) * MS >= pocl.COMPILE_THRESHOLD_NS for start, end in gaps_ms)
    return [compiles.claim(kernel, EPOCH + start * MS, EPOCH + end * MS) for start, end in gaps_ms]


def test_the_short_compiles_of_a_fast_processor_count(write_library):
    write_library(at_ms=9), write_library(at_ms=21)
    assert compiles_among((0, 12), (13, 25)) == [True, True]


def test_a_delay_takes_neither_the_compile_before_it_nor_the_one_after(write_library):
    write_library(at_ms=9), write_library(at_ms=30)
    assert compiles_among((0, 12), (13, 19), (20, 32)) == [True, False, True]


def test_a_wait_is_no_compile_without_a_new_library_of_that_kernel(write_library):
    write_library(at_ms=100)
    assert compiles_among((1000, 1500)) == [False]
    assert compiles_among((0, 110), kernel="other") == [False]


def test_a_long_compile_counts_on_a_file_server_whose_clock_is_ahead(write_library):
    write_library(at_ms=130)
    assert compiles_among((0, 100)) == [True]


def test_where_the_cache_is_not_found_only_long_gaps_count(tmp_path, monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.delenv("POCL_KERNEL_CACHE", raising=False)
    assert compiles_among((0, 10), (20, 120)) == [False, True]
