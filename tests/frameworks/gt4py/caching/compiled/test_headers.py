"""The list of headers that the compiler leaves."""

import subprocess

from jitscope.frameworks.gt4py.caching.compiled import headers


def test_a_path_may_hold_what_make_escapes(tmp_path):
    header = tmp_path / "a b#c$d.h"
    header.touch()
    command = ["g++", "-MM", "-x", "c++", "-"]
    rule = subprocess.run(command, input=f'#include "{header}"', capture_output=True, text=True, check=True).stdout
    assert headers.of_compile([rule], command, {}, str(tmp_path / "scratch")).read == [str(header)]
