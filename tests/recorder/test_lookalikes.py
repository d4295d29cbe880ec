"""Which sources count as the same but for names or constants."""

import json

import pytest

from jitscope.recorder.builds import Builds
from jitscope.recorder.lookalikes import Lookalikes


def remarks(*sources, options=None):
    lines = []
    builds = Builds(lines.append)
    lookalikes = Lookalikes(builds)
    for number, source in enumerate(sources):
        lookalikes.add(builds.new("pyopencl", "k", "app.py", number), source, options[number] if options else "")
    lookalikes.remark()
    return [(event["build"], event["message"].partition(") ")[2]) for event in map(json.loads, lines)]


def kernel(body, name="k", arguments="__global float *x, __global float *y"):
    return f"__kernel void __attribute__ ((reqd_work_group_size(1, 1, 1))) {name}({arguments}) {{ {body} }}"


def test_other_names():
    first = kernel("int i = get_global_id(0); x[i] = y[i]; /* copies */")
    second = kernel("int j = get_global_id(0); a[j] = b[j];", "copy", "__global float *a, __global float *b")
    assert remarks(first, second) == [(2, "differ only in names")]


def test_one_constant_wherever_it_stands():
    sources = [kernel(f"x[0] = {gain} * y[0]; x[1] = {gain};") for gain in ("1e-3f", "-2.5f", ".5f", "7")]
    words = "differ only in a constant (1e-3f, -2.5f, .5f, ...)"
    assert remarks(*sources) == [(2, words), (3, words), (4, words)]


def test_a_constant_in_the_options():
    source = kernel("x[0] = GAIN;")
    assert remarks(source, source, options=["-DGAIN=2", "-D GAIN=3"]) == [(2, "differ only in a constant (2, 3)")]
    assert remarks(source, source, options=["-cl-mad-enable", "-cl-opt-disable"]) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x[0] = 2 * sin(y[0]);", "x[0] = 2 * cos(y[0]);"),
        ("x[0] = y[0];", "y[0] = x[0];"),
        ("x[0] = y[0] + 1;", "x[0] = y[0] - 1;"),
        ("const float t = y[0]; x[0] = t;", "const double t = y[0]; x[0] = t;"),
        ("x[0] = M_PI;", "x[0] = INFINITY;"),
        ("\n#define OP fmax\nx[0] = OP(x[0], y[0]);", "\n#define OP fmin\nx[0] = OP(x[0], y[0]);"),
        ("x[1] = 2; x[3] = 4;", "x[5] = 6; x[7] = 8;"),
        ('printf("a");', 'printf("b");'),
    ],
)
def test_different_kernels(first, second):
    assert remarks(kernel(first), kernel(second)) == []
