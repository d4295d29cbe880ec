"""Which processor the real C++ compiler builds for."""

import platform

from jitscope.buildcache import targets

BASELINE, NEWER = ("armv8-a", "armv8.2-a") if platform.machine() == "aarch64" else ("x86-64", "haswell")


def target(command, compiler="g++"):
    return targets.of_command([str(compiler)], targets.machine_flags(command.split()))


def wrapper(path, flags):
    path.write_text(f'#!/bin/sh\nexec g++ {flags} "$@"\n')
    path.chmod(0o700)
    return path


def test_flags_that_name_a_target_leave_this_processor_out():
    found = [target("-O2"), target(f"-O2 -march={NEWER}"), targets.this_processor()]
    assert [each.text for each in found[:2]] == ["the compiler's default", NEWER]
    assert len({each.digest for each in found}) == 3


def test_any_mention_of_native_means_this_processor():
    for flags in ("-march=native", f"-march={BASELINE} -mtune=native", "-Xcompiler=-mcpu=native"):
        assert target(flags) == targets.this_processor()


def test_the_flags_of_a_wrapper_are_seen(tmp_path):
    baseline = target("", wrapper(tmp_path / "baseline", f"-march={BASELINE}"))
    assert target("", wrapper(tmp_path / "newer", f"-march={NEWER}")).digest != baseline.digest


def test_a_compiler_that_does_not_tell_builds_for_this_processor(tmp_path):
    assert target("-mno-such-flag") == targets.this_processor()
    assert target("", tmp_path / "absent") == targets.this_processor()
    assert target("", wrapper(tmp_path / "nvc++", "-D__NVCOMPILER")) == targets.this_processor()
