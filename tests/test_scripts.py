"""scripts/prepare_tests.py, on a PATH that lacks what it looks for.

Only needs that leave the virtual environment as it is are tried, since other tests are running in it.
"""

import shutil
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "prepare_tests.py"


@pytest.fixture
def programs(sandbox):
    """A folder to serve as PATH, with a C compiler and a linker but no C++ compiler."""
    folder = sandbox.folder / "bin"
    folder.mkdir()
    for name in ("cc", "gcc", "ld", "readelf"):
        (folder / name).symlink_to(shutil.which(name))
    return folder


def add_shell_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_all_that_cannot_be_installed_is_named_in_one_message(sandbox, programs):
    no_driver = sandbox.write("no-such-library.so", "absent.icd")
    command = [sys.executable, SCRIPT, "--only", "compilers", "opencl"]
    done = sandbox.call(command, PATH=str(programs), OCL_ICD_VENDORS=str(no_driver))
    heading, compilers, opencl = done.stderr.strip().splitlines()
    assert (done.returncode, heading.startswith("No test has run")) == (1, True)
    assert compilers.endswith("apt-get install g++")
    assert "OCL_ICD_VENDORS" in opencl


def test_apt_is_asked_for_only_what_is_missing(sandbox, programs):
    link = f"{shutil.which('ln')} -s {shutil.which('g++')}"
    installs = f'case "$*" in *"--no-install-recommends g++") {link} bin/g++; {link} bin/c++;; esac'
    add_shell_script(programs / "apt-get", installs)
    add_shell_script(programs / "sudo", 'shift; [ "$1" = true ] || exec "$@"')
    done = sandbox.call([sys.executable, SCRIPT, "--only", "compilers"], PATH=str(programs))
    assert (done.returncode, done.stderr) == (0, "")
    assert (programs / "g++").exists()
