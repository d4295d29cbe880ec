"""What `jitscope doctor` says of an OpenCL driver that does not work."""

import pytest

from jitscope.cli.doctor import examine
from jitscope.frameworks import FRAMEWORKS
from jitscope.frameworks.pyopencl.checkup import explain_build_failure

# What PoCL 3.0 raises on a processor of AMD's family 26.
ZEN_5_LOG = """\
clBuildProgram failed: BUILD_PROGRAM_FAILURE - clBuildProgram failed: BUILD_PROGRAM_FAILURE

Build on <pyopencl.Device 'pthread' on 'Portable Computing Language' at 0x40005d8040>:

error: unknown target CPU 'generic'
Device pthread failed to build the program
"""


@pytest.fixture
def doctor(sandbox, monkeypatch):
    """Gives PyOpenCL's section of the doctor's output, under some environment variables."""
    (pyopencl,) = [framework for framework in FRAMEWORKS if framework.module == "pyopencl"]

    def section(**variables):
        for name, value in sandbox.env(**variables).items():
            monkeypatch.setenv(name, value)
        return examine(pyopencl)

    return section


def test_a_driver_that_cannot_compile_gets_its_error_and_the_fix(doctor):
    section = doctor(POCL_EXTRA_BUILD_FLAGS="-Dcheckup=1")  # a number, where the kernel's name should be
    assert "cannot compile: error: " in section
    assert "conda create -p ~/pocl -c conda-forge pocl-cpu" in section
    assert "OCL_ICD_VENDORS=~/pocl/etc/OpenCL/vendors/pocl.icd" in section
    assert "device: " in section


def test_a_processor_that_the_driver_does_not_know_is_named_as_the_cause():
    cause, why, *fix = explain_build_failure("3.0-rc2", ZEN_5_LOG).splitlines()
    assert cause == "The OpenCL driver (version 3.0-rc2) cannot compile: error: unknown target CPU 'generic'"
    assert "older than this processor" in why
    assert "pocl-cpu" in fix[1]


def test_pocl_without_a_linker(doctor):
    assert "there is no `ld` on PATH" in doctor(PATH="")


def test_no_driver(doctor, sandbox):
    section = doctor(OCL_ICD_VENDORS=str(sandbox.write("no-such-library.so", "absent.icd")))
    assert "There is no OpenCL driver" in section
    assert "pip install 'pyopencl[pocl]'" in section
