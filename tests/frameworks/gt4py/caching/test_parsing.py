"""Stencils are looked up before they are parsed."""

import json
import re
import textwrap

import pytest

from support import named, only, steps_of

HEAD = """
import enum, json, types, warnings
import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import I, PARALLEL, Field, computation, horizontal, interval, region

F = Field[np.float64]

def lazy(definition, **options):
    return gtscript.lazy_stencil("dace:cpu", definition, **options)
"""

# Each stencil has one input in two versions, written <<first|second>>.
EDITS = """
outcomes = {}

def case(**options):
    def run(definition):
        builder = (stencil := lazy(definition, **options)).builder
        a, b = np.full((2, 1, 1), 1 / 3), np.zeros((2, 1, 1))
        gtscript.stencil("numpy", definition, rebuild=True, format_source=False, **options)(a, b)
        parsed = [builder.gtir.vertical_loops, builder.gtir_pipeline.gtir.params, builder.gtir.docstring]
        parsed.append(stencil.field_info)
        outcomes[definition.__name__] = [b.ravel().tolist(), repr(parsed)]
    return run

@case()
def body(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a + <<1|2>>

GAIN = <<2.0|3.0>>

@case()
def a_global(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a * GAIN

NARROW = np.<<float64|float32>>(0.5)

@case()
def type_of_global(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a * (NARROW / (NARROW + NARROW + NARROW))

constants = types.SimpleNamespace(air=types.SimpleNamespace(heat=<<4.0|5.0>>))

@case()
def attribute(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a * constants.air.heat

def factory(factor):
    @case()
    def closure(a: F, b: F):
        with computation(PARALLEL), interval(...):
            b = a * factor

factory(<<6.0|7.0>>)

@gtscript.function
def inner(x):
    return x + <<1|2>>

@gtscript.function
def outer(x):
    return inner(x) * 2

@case()
def nested_function(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = outer(a)

SHIFT, DEFAULT = <<1.0, 1.0|2.0, 2.0>>

@gtscript.function
def shifted(x):
    return x + SHIFT

@case()
def global_of_function(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = shifted(a)

def with_default(x, y=0.0):
    return x + y

with_default.__defaults__ = (DEFAULT,)
gtscript.function(with_default)

@case()
def default_of_function(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = with_default(a)

@case(externals={"ORDER": <<1|2>>})
def external(a: F, b: F):
    from __externals__ import ORDER
    with computation(PARALLEL), interval(...):
        b = a * ORDER

@case(externals={"edge": I[<<0|1>>]})
def region_bound(a: F, b: F):
    from __externals__ import edge
    with computation(PARALLEL), interval(...):
        with horizontal(region[edge, :]):
            b = a

@gtscript.function
def halve(x):
    return x / 2

@gtscript.function
def negate(x):
    return -x

@case(externals={"apply": <<halve|negate>>})
def external_function(a: F, b: F):
    from __externals__ import apply
    with computation(PARALLEL), interval(...):
        b = apply(a)

@gtscript.function
def imports_only(x):
    from __externals__ import HIDDEN
    return x

@case(externals={"HIDDEN": <<1.0|2.0>>})
def external_that_the_id_lacks(a: F, b: F):
    from __externals__ import HIDDEN
    with computation(PARALLEL), interval(...):
        b = a * HIDDEN
        b = imports_only(b)

@case(dtypes={float: np.<<float64|float32>>})
def dtypes(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a * (1.0 / 3.0)

Scalar = np.<<float64|float32>>

@case()
def annotation(a: F, b: F, unused: Scalar = None):
    with computation(PARALLEL), interval(...):
        b = a

gtscript.Working = np.<<float64|float32>>

@case()
def type_of_temporary(a: F, b: F):
    with computation(PARALLEL), interval(...):
        t: Working = a
        b = t

def precision(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a * (1.0 / 3.0)

def docstring(a: F, b: F):
    with computation(PARALLEL), interval(...):
        b = a

docstring.__doc__ = "<<Copies.|Assigns.>>"
case()(docstring)

from gt4py.cartesian.stencil_builder import StencilBuilder
builder = StencilBuilder(precision, backend="dace:cpu").with_changed_options(literal_float_precision=<<64|32>>)
gtscript.DaCeLazyStencil(builder).check_syntax()
outcomes["precision"] = [None, repr(builder.gtir.vertical_loops)]

if hasattr(gtscript, "enum"):  # since GT4Py 1.2
    @gtscript.enum
    class Phase(enum.IntEnum):
        ICE = <<1|2>>

    @case()
    def member(a: F, b: F):
        with computation(PARALLEL), interval(...):
            b = a * Phase.ICE

print(json.dumps(outcomes))
"""

CAUSES = {
    "body": "`the code of body` changed",
    "a_global": "`GAIN` changed from 2.0 to 3.0",
    "attribute": "`constants.air.heat` changed from 4.0 to 5.0",
    "nested_function": "`the code of inner` changed",
    "global_of_function": "`SHIFT` changed from 1.0 to 2.0",
    "default_of_function": "`the parameters of with_default` changed",
    "external": "`ORDER` changed from 1 to 2",
    "region_bound": "`edge` changed from I[0] + 0 to I[1] + 0",
    "dtypes": "`dtypes` changed",
    "precision": "`literal_float_precision` changed from 64 to 32",
}


def version(source, index):
    return re.sub(r"<<(.*?)>>", lambda found: found[1].split("|")[index], source)


def program(body):
    return HEAD + textwrap.dedent(body)


def lazy_builds(run):
    """The first build of each stencil, by its bare name."""
    builds = {}
    for build in run.builds:
        builds.setdefault(build.name.rpartition(".")[2], build)
    return builds


def was_parsed(build):
    return "GTScript frontend" in steps_of(build)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(tmp_path / "entries"))


def test_each_kind_of_edit_misses_and_reverting_it_hits(sandbox):
    first, second = (version(program(EDITS), index) for index in (0, 1))
    cold, edited = sandbox.profile(first, "--cache"), sandbox.profile(second, "--cache")
    plain = json.loads(sandbox.python(second).stdout)
    reverted = sandbox.profile("# The lines have moved.\n" + first, "--cache")

    before, after = json.loads(cold.stdout), json.loads(edited.stdout)
    assert after == plain
    assert [name for name in before if before[name] == after[name]] == []
    assert json.loads(reverted.stdout) == before

    assert {name: build.cache for name, build in lazy_builds(edited).items()} == dict.fromkeys(before, "miss")
    assert {name: lazy_builds(edited)[name].cause for name in CAUSES} == CAUSES
    assert {name: build.cache for name, build in lazy_builds(reverted).items()} == dict.fromkeys(before, "hit")
    assert not any(map(was_parsed, reverted.builds))


def test_equal_stencils_share_one_parse_and_others_with_one_id_do_not(sandbox):
    source = """
        def scale(a: F):
            from __externals__ import GAIN
            with computation(PARALLEL), interval(...):
                a = a * GAIN * 0.1

        first = lazy(scale, externals={"GAIN": 2, "UNUSED": 1}).builder
        equal = lazy(scale, externals={"GAIN": 2, "UNUSED": 2}).builder
        narrow = lazy(scale, externals={"GAIN": 2}, dtypes={float: np.float32}).builder
        assert first.stencil_id == narrow.stencil_id
        assert first.gtir is equal.gtir
        assert "FLOAT32" in repr(narrow.gtir) and "FLOAT32" not in repr(first.gtir)
    """
    builds = named(sandbox.profile(program(source), "--cache").builds, "scale")
    assert [(build.cache, was_parsed(build)) for build in builds] == [("miss", True), ("hit", False), ("miss", True)]


def test_the_digest_ignores_places_and_comments_but_not_an_unused_argument(sandbox):
    source = """
        from jitscope.frameworks.gt4py.caching.stencils import gtir_digest
        import here, there, other_type
        digests = [gtir_digest(lazy(each.copy, name="m.copy").builder) for each in (here, there, other_type)]
        assert digests[0] == digests[1] != digests[2]
    """
    module = """
        @gtscript.function
        def same(x):
            return x

        def copy(a: F, b: F, unused: F):
            with computation(PARALLEL), interval(...):
                b = 2 * same(a)
    """
    sandbox.write(program(module), "here.py")
    sandbox.write("\n\n" + program(module.replace("b = 2 *", "# Twice.\n                b =   2 *")), "there.py")
    sandbox.write(program(module.replace("unused: F", "unused: Field[np.int32]")), "other_type.py")
    sandbox.profile(program(source), "--cache")


def test_errors_and_warnings_are_those_of_a_plain_run(sandbox):
    source = """
        def unknown_call(a: F):
            with computation(PARALLEL), interval(...):
                a = len(a)

        def missing_external(a: F):
            from __externals__ import GAIN
            with computation(PARALLEL), interval(...):
                a = GAIN

        def race(a: F):
            with computation(PARALLEL), interval(...):
                a = a[1, 0, 0]

        def asserts(a: F):
            with computation(PARALLEL), interval(...):
                compile_assert(1 > 2)
                a = 1

        def writes_halo(a: F, b: F):
            with computation(PARALLEL), interval(...):
                a = 1
            with computation(PARALLEL), interval(...):
                b = a[1, 0, 0]

        def uninitialised(a: F):
            with computation(PARALLEL), interval(...):
                if a > 0:
                    t = 1.0
                a = t

        def absolute(a: F, b: F):
            with computation(PARALLEL), interval(...):
                b = a.at(K=0)

        def make(definition):
            try:
                lazy(definition).field_info
            except Exception as error:
                print(definition.__name__, type(error).__name__, error)

        for definition in unknown_call, missing_external, race, asserts, writes_halo, uninitialised, absolute:
            make(definition)
        warnings.simplefilter("error")
        make(absolute)
    """
    plain = sandbox.python(program(source))
    assert len(re.findall(r"^\w+ \w+(Error|Warning) ", plain.stdout, re.MULTILINE)) == 6
    assert "`t` may be uninitialized" in plain.stderr
    for outcome in ("miss", "hit"):
        run = sandbox.profile(None, "--cache")
        assert (run.stdout, run.stderr) == (plain.stdout, plain.stderr)
        assert only(run.builds, "uninitialised").cache == outcome


def test_what_changes_within_a_run_is_seen(sandbox):
    source = """
        import pathlib, edited
        from gt4py.cartesian.gtc.passes import gtir_pipeline

        def code():
            return repr(lazy(edited.fill).builder.gtir)

        assert "111" in code()
        file = pathlib.Path(edited.__file__)
        file.write_text(file.read_text().replace("111", "2222"))
        assert "2222" in code()  # as in a plain run: GT4Py reads the file

        def rename(stencil):
            return stencil.copy(update={"name": "renamed"})

        gtir_pipeline.upcast = rename
        assert "renamed" in code()

        def reads_a_file(stencil):
            return stencil.copy(update={"name": open("name.txt").read()})

        gtir_pipeline.upcast = reads_a_file
        pathlib.Path("name.txt").write_text("from_a_file")
        assert "from_a_file" in code()
    """
    module = """
        def fill(a: F):
            with computation(PARALLEL), interval(...):
                a = 111
    """
    sandbox.write(program(module), "edited.py")
    builds = named(sandbox.profile(program(source), "--cache").builds, "fill")
    assert [build.cache for build in builds] == ["miss", "miss", "miss", "refused"]
    assert "the patch to gt4py.cartesian.gtc.passes.gtir_pipeline.upcast" in builds[2].cause
    assert "open" in builds[3].cause


def test_a_stencil_that_relies_on_an_earlier_parse_is_refused_and_works(sandbox):
    """GT4Py only prepares one of the two functions that `twice` stands for. `earlier` prepares the other."""
    source = """
        @gtscript.function
        def increment(x):
            return x + 1

        @gtscript.function
        def double(x):
            return x * 2

        def repeated(step):
            @gtscript.function
            def twice(x):
                return step(step(x))
            return twice

        add_two, quadruple = repeated(increment), repeated(double)

        @lazy
        def earlier(a: F):
            with computation(PARALLEL), interval(...):
                a = increment(a)

        @lazy
        def later(a: F):
            with computation(PARALLEL), interval(...):
                a = add_two(a)
                a = quadruple(a)

        print(later.builder.gtir.vertical_loops)
    """
    plain = sandbox.python(program(source))
    for outcome in ("miss", "hit"):
        run = sandbox.profile(None, "--cache")
        assert run.stdout == plain.stdout
        assert [only(run.builds, name).cache for name in ("earlier", "later")] == [outcome, "refused"]
