"""The real nvcc, copied into a toolkit whose parts the tests can change."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from jitscope.buildcache import compilers
from jitscope.buildcache.manifest import UntrackableError, changes


@pytest.fixture
def nvcc(tmp_path):
    plan = subprocess.run(["nvcc", "--dryrun", "-c", "any.cu"], capture_output=True, text=True).stderr
    installed = Path(re.search(r"_HERE_=(.*)", plan)[1])
    (tmp_path / "bin").mkdir()
    for name in ("nvcc", "nvcc.profile"):
        shutil.copy(installed / name, tmp_path / "bin")
    return tmp_path / "bin/nvcc"


@pytest.fixture
def describe(nvcc):
    """Describes the toolkit as a new process would."""

    def describe(*flags):
        compilers._nvcc.cache_clear()
        return compilers.nvcc(str(nvcc), flags)

    return describe


def script(path, command):
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o700)


def differences(old, new):
    return [str(each) for each in changes(old, new)]


def test_the_native_architecture_is_the_one_that_nvcc_detects(nvcc, describe):
    found = {}
    for gpus, command in {"T4": "printf 75", "H100": "printf 90", "mixed": "printf 80,90", "none": "exit 1"}.items():
        script(nvcc.with_name("__nvcc_device_query"), command)
        found[gpus] = describe("-arch=native")
    assert differences(found["T4"], found["H100"]) == ["`the GPU architecture` changed from sm_75 to sm_90"]
    assert differences(found["T4"], found["none"]) == ["`the GPU architecture` changed from sm_75 to no GPU"]
    assert found["mixed"]["the GPU architecture"].text == "sm_80, sm_90"


def test_a_replaced_part_of_the_toolkit_is_seen(nvcc, describe):
    script(nvcc.with_name("ptxas"), "echo 1")
    before = describe()
    assert describe() == before
    script(nvcc.with_name("ptxas"), "echo 2")
    assert differences(before, describe()) == ["`nvcc` changed"]


def test_a_replaced_host_compiler_is_seen(tmp_path, describe):
    script(tmp_path / "g++", 'exec c++ "$@"')
    before = describe(f"-ccbin={tmp_path}/g++")
    script(tmp_path / "g++", 'exec c++ -O1 "$@"')
    assert differences(before, describe(f"-ccbin={tmp_path}/g++")) == ["`nvcc's host compiler` changed"]


def test_what_cannot_be_described_is_refused(nvcc, describe, monkeypatch):
    with pytest.raises(UntrackableError, match="does not say what it would run"):
        describe("-arch=sm_1")
    with pytest.raises(UntrackableError, match="not found"):
        compilers.nvcc(str(nvcc.with_name("absent")))
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--options-file more.txt")
    with pytest.raises(UntrackableError, match="NVCC_APPEND_FLAGS"):
        describe()
