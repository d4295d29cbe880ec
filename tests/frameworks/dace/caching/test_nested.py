"""The SDFGs of nested programs: what is parsed again after an edit, and what may not be shared."""

import json

from support import named

MODEL = """
    import dace, json
    import numpy as np

    class Scale:
        def __init__(self, factor):
            self.factor = factor
            self.work = np.zeros(3)

        @dace.method
        def __call__(self, a):
            self.work[:] = a * self.factor
            a[:] = self.work

    class Shift:
        @dace.method
        def __call__(self, a):
            a += SHIFT

    class Physics:
        def __init__(self):
            self.shift = Shift()

        @dace.method
        def __call__(self, a):
            self.shift(a)

    class Dynamics:
        def __init__(self):
            self.first, self.twin, self.other = Scale(2.0), Scale(2.0), Scale(3.0)

        @dace.method
        def __call__(self, a):
            self.first(a)
            self.twin(a)
            self.other(a)

    class Model:
        def __init__(self):
            self.dynamics, self.physics = Dynamics(), Physics()

        @dace.method
        def step(self, a):
            self.dynamics(a)
            self.physics(a)

    model, a = Model(), np.ones(3)
    model.step(a)
    scales = model.dynamics.first, model.dynamics.twin, model.dynamics.other
    print(json.dumps([a[0], *(each.work[0] for each in scales)]))
"""


def outcomes(recording):
    by_name = {}
    for build in recording.builds:
        by_name.setdefault(build.name.removesuffix(".__call__"), []).append(build.cache)
    return by_name


def test_an_edit_is_parsed_from_there_to_the_top_and_equal_objects_share(sandbox):
    cold = sandbox.profile(MODEL.replace("SHIFT", "1"), "--cache")
    assert json.loads(cold.stdout) == [13, 2, 4, 12]
    assert outcomes(cold)["Scale"] == ["miss", "hit", "miss"]

    edited = sandbox.profile(MODEL.replace("SHIFT", "5"), "--cache")
    assert json.loads(edited.stdout) == [17, 2, 4, 12]
    assert outcomes(edited) == {"Model.step": ["miss"], "Dynamics": ["hit"], "Physics": ["miss"], "Shift": ["miss"]}
    for name in ("Model.step", "Physics.__call__", "Shift.__call__"):
        assert "Shift.__call__" in named(edited.builds, name)[0].cause

    assert outcomes(sandbox.profile(None, "--cache")) == {"Model.step": ["hit"]}
    verified = sandbox.cli("cache", "verify", "app.py")
    assert verified.returncode == 0, verified.stdout + verified.stderr


LOOK_ALIKES = """
    import dace, json, types
    import numpy as np

    def inhibit(function):
        return function

    @dace.program
    def leaf(a, config: dace.compiletime):
        a += config.step

    @dace.program
    def passes_on(a, config: dace.compiletime):
        leaf(a, config)

    @dace.program
    def divide(a):
        a /= 3

    class Part:
        def __init__(self, left, right, tell):
            self.left, self.right, self.tell = left, right, tell

        @dace.method
        def touch(self):
            self.right[:] += 1

        @dace.method
        def __call__(self, a):
            self.left[:] += 1
            self.touch()
            a += self.left
            self.tell(a)

    told = []

    @inhibit
    def tell_first(a):
        told.append(["first", a[0]])

    @inhibit
    def tell_second(a):
        told.append(["second", a[0]])

    small, large = types.SimpleNamespace(step=1), types.SimpleNamespace(step=100)
    shared = np.zeros(2)
    apart = Part(np.zeros(2), np.zeros(2), tell_first)
    twin = Part(np.full(2, 10.0), np.zeros(2), tell_second)
    aliased = Part(shared, shared, tell_first)

    @dace.program
    def top(a, whole, wide):
        passes_on(a, small)
        passes_on(a, large)
        apart(a)
        twin(a)
        aliased(a)
        divide(whole)
        divide(wide[::2])
        divide(wide[:2])
        a += LAST

    a, whole, wide = np.zeros(2), np.full(2, 7, np.float32), np.full(4, 16.0)
    top(a, whole, wide)
    print(json.dumps([a.tolist(), whole.tolist(), wide.tolist(), shared.tolist(), told]))
"""


def test_programs_that_only_look_alike_give_an_uncached_runs_results(sandbox):
    sandbox.profile(LOOK_ALIKES.replace("LAST", "1"), "--cache")
    edited = sandbox.profile(LOOK_ALIKES.replace("LAST", "2"), "--cache")
    assert [build.name for build in edited.builds if build.cache != "hit"] == ["top"]
    assert edited.stdout == sandbox.python(LOOK_ALIKES.replace("LAST", "2")).stdout
    assert json.loads(edited.stdout)[-1] == [["first", 102], ["second", 113], ["first", 115]]


def test_a_skipped_parse_still_passes_on_its_globals(sandbox):
    """DaCe lets a callee use its first caller's globals, also when another caller has other values."""
    sandbox.write("import dace\n@dace.program\ndef leaf(a):\n    a += LOAN\n", "leaves.py")
    caller = "import dace\nfrom leaves import leaf\nLOAN = {}\n@dace.program\ndef call(a):\n    leaf(a)\n    a *= {}\n"
    sandbox.write(caller.format(1, 1), "first.py")
    source = """
        import dace, first, second
        import numpy as np

        @dace.program
        def top(a):
            first.call(a)
            second.call(a)

        top(a := np.zeros(1))
        print(a[0])
    """
    for factor in (1, 10):
        sandbox.write(caller.format(100, factor), "second.py")
        assert float(sandbox.profile(source, "--cache").stdout) == 2 * factor


def test_a_pipeline_tracks_the_programs_within_a_hit(sandbox):
    source = """
        import dace, jitscope
        import numpy as np

        STEP, FACTOR = {}, {}

        @dace.program
        def leaf(a):
            a += STEP

        @dace.program
        def middle(a):
            leaf(a)

        @dace.program
        def top(a: dace.float64[1]):
            middle(a)
            a *= FACTOR

        @jitscope.cached_build
        def build(program):
            return program.to_sdfg().compile()

        build(top)(a=(a := np.zeros(1)))
        print(a[0])
    """
    runs = [sandbox.profile(source.format(step, factor), "--cache") for step, factor in [(1, 2), (1, 3), (2, 3)]]
    assert [float(run.stdout) for run in runs] == [2, 3, 6]
    assert outcomes(runs[1]) == {"top": ["miss"], "middle": ["hit"]}


def test_a_part_that_cannot_be_tracked_leaves_its_siblings_cached(sandbox):
    source = """
        import dace
        import numpy as np

        @dace.program
        def tracked(a):
            a += 1

        @dace.program
        def by_hand(a: dace.float64[1]):
            a *= 3

        graph = by_hand.to_sdfg()

        @dace.program
        def untracked(a):
            graph(a)

        @dace.program
        def top(a):
            tracked(a)
            untracked(a)

        top(a := np.zeros(1))
        assert a[0] == 3
    """
    sandbox.profile(source, "--cache")
    second = outcomes(sandbox.profile(source, "--cache"))
    assert (second["top"], second["untracked"], second["tracked"]) == (["refused"], ["refused"], ["hit"])


def test_a_kept_sdfg_has_the_same_symbolic_expressions(sandbox):
    source = """
        import dace
        import numpy as np

        x = dace.symbol("x", dace.float64)

        @dace.program
        def leaf(a):
            a[0] = np.sum(np.arange(x))

        @dace.program
        def top(a: dace.float64[2]):
            a[1] = x
            leaf(a)

        edges = [edge for edge, _ in top.to_sdfg(simplify=False).all_edges_recursive()]
        print(sorted({str(edge.data.volume) for edge in edges if isinstance(edge.data, dace.Memlet)}))
    """
    cold, warm = sandbox.profile(source, "--cache"), sandbox.profile(source, "--cache")
    assert outcomes(warm)["leaf"] == ["hit"]
    assert "ceiling(x)" in cold.stdout
    assert warm.stdout == cold.stdout
