"""The cache in real processes: its commands, and what a hit must leave as it was."""

import os
import stat

from numba_jobs import run_jobs
from support import only, with_id

PROGRAM = """
    import numba as nb
    GAIN = %s

    @nb.njit
    def scale(x):
        return x * GAIN

    print(scale(2))
"""


def cached(sandbox, source=None, **env):
    return sandbox.profile(source, "--cache", **env)


def entries(sandbox):
    return list(sandbox.folder.rglob("*.entry"))


def test_a_hit_compiles_nothing_and_a_miss_names_the_nearest_entry(sandbox):
    cached(sandbox, PROGRAM % "1.0")
    cached(sandbox, PROGRAM.replace("x *", "x +") % "5.0")
    miss, hit = cached(sandbox, PROGRAM % "7.0"), cached(sandbox)
    assert only(miss.builds, "scale").cause == "`GAIN` changed from 1.0 to 7.0"
    build = only(hit.builds, "scale")
    assert (hit.stdout, build.cache, build.stages["optimize"], build.stages["compile"]) == ("14.0\n", "hit", 0, 0)
    assert only(hit.kernels, "scale").calls == 1
    assert stat.S_IMODE((sandbox.folder / "cache/jitscope").stat().st_mode) == 0o700

    assert "Entries: 3 (3 numba)" in sandbox.cli("cache", "stats").stdout
    explanation = sandbox.cli("cache", "explain", "scale").stdout
    assert "scale(int64)" in explanation
    assert "GAIN = 7.0" in explanation
    assert sandbox.cli("cache", "explain", "nothing").returncode == 2


def test_a_module_named_like_one_of_numbas_is_still_the_users(sandbox):
    sandbox.write("import _internal; print(_internal.f())")
    for value in (1, 22):
        sandbox.write(f"import numba\nf = numba.njit(lambda: {value})", "_internal.py")
        assert cached(sandbox).stdout == f"{value}\n"


def test_the_hash_seed_does_not_matter(sandbox):
    sandbox.write("""
        import numba as nb
        callee = nb.njit(lambda x: x + 1)
        nb.njit(lambda x: callee(x), fastmath={"nsz", "arcp", "afn", "contract"}, parallel=True)(1.0)
    """)
    runs = [cached(sandbox, PYTHONHASHSEED=seed) for seed in "12"]
    assert [[build.cache for build in each.builds] for each in runs] == [["miss"] * 2, ["hit"] * 2]


def test_the_scripts_own_classes_stay_themselves_on_a_hit(sandbox):
    source = """
        import collections, enum
        import jitscope, numba as nb
        jitscope.enable_cache()

        class Mine(Exception): pass
        class Colour(enum.Enum): RED = 1
        Point = collections.namedtuple("Point", "x")

        @nb.njit
        def make(fail):
            if fail:
                raise Mine("text")
            return Colour.RED, Point(1)

        colour, point = make(False)
        try:
            make(True)
        except Mine:
            print(colour is Colour.RED, type(point) is Point, sum(make.stats.cache_hits.values()))
    """
    assert [sandbox.python(source).stdout for _ in range(2)] == ["True True 0\n", "True True 1\n"]


def test_closures_of_one_name_from_different_processes_do_not_mix(sandbox):
    sandbox.write("""
        import sys, numba as nb

        def make(k):
            inner = nb.njit(lambda x: x * k, _dbg_optnone=True)  # not inlined, so its symbol matters
            return nb.njit(lambda x: inner(x))

        print(*(make(int(k))(1) for k in sys.argv[1:]))
    """)
    outputs = [sandbox.cli("run", "-q", "--cache", "app.py", *each).stdout for each in ("2", "3", "234")]
    assert outputs == ["2\n", "3\n", "2 3 4\n"]


def test_what_was_compiled_before_the_cache_came_on_is_refused(sandbox):
    sandbox.python("""
        import jitscope, numba as nb
        early = nb.njit(lambda: 1)
        early()
        jitscope.enable_cache()
        with jitscope.record() as recording:
            nb.njit(lambda: early())()
        assert "was compiled before the cache was switched on" in recording.builds[0].cause
    """)
    assert entries(sandbox) == []


LATE = """
    G, TABLE, ARRAY = 1, {"k": [1]}, np.ones(1, int)

    class Settings:
        shared = 1

    settings = Settings()
    settings.own = 1

    def make(cell):
        return extending.register_jitable(lambda: cell)

    enclosed = make(1)
    plain = extending.register_jitable(lambda: (G, lib.G, ARRAY[0], enclosed()))

    def chosen(): pass

    @extending.overload(chosen)
    def _():
        values = TABLE["k"][0], settings.shared, settings.own, [lib][0].LOOSE
        return lambda: values

    def run():
        global G
        kernel(1)
        G = lib.G = lib.LOOSE = ARRAY[0] = TABLE["k"][0] = Settings.shared = settings.own = 2
        enclosed.__closure__[0].cell_contents = 2
        return int(jit(lambda x: sum(plain() + chosen()))(1)), G, int(ARRAY[0]), TABLE, settings.own
"""


def test_a_helper_keeps_the_values_that_it_had_at_a_hit_on_its_caller(sandbox):
    jobs = []
    for decorator in ("njit", "vectorize"):
        kernel = (
            f"    import lib\n    jit = nb.{decorator}\n    @jit\n    def kernel(x): return sum(plain() + chosen())\n"
        )
        files = {"case": kernel + LATE, "lib": "G = LOOSE = 1"}
        jobs += [(cache, files, {}) for cache in (None, decorator, decorator)]
    outcomes = run_jobs(sandbox, jobs)
    assert [each["cache"] for each in outcomes] == ["off", "miss", "hit"] * 2
    assert [each["warnings"] for each in outcomes] == [[]] * 6
    assert {each["result"] for each in outcomes} == {repr((8, 2, 2, {"k": [2]}, 2))}


def test_a_damaged_entry_is_rebuilt_and_verify_finds_it(sandbox):
    cached(sandbox, PROGRAM % 3)
    (entry,) = entries(sandbox)
    entry.write_bytes(entry.read_bytes()[:-9] + b"\0" * 9)
    again = cached(sandbox)
    assert (again.stdout, again.builds[0].cache) == ("6\n", "miss")
    assert with_id(again.warnings, "cache-damaged")

    checked = sandbox.cli("cache", "verify", "app.py")
    assert (checked.returncode, checked.stdout) == (0, "6\n")
    assert "1 the same, 0 different" in checked.stderr
    entry.write_bytes(b"junk")
    assert (sandbox.cli("cache", "verify").returncode, entries(sandbox)) == (1, [])


def test_verify_passes_code_with_addresses_and_generated_names(sandbox):
    source = """
        import numba as nb, numpy as np
        TABLE, smooth = np.ones(10**6), nb.stencil(lambda a: a[0] + a[1])
        print(nb.njit(lambda a: smooth(a)[0] + np.cumsum(a)[1] + TABLE[3])(np.ones(3)), smooth(np.ones(2)))
    """
    cached(sandbox, source)
    checked = sandbox.cli("cache", "verify", "app.py")
    assert (checked.returncode, checked.stdout) == (0, "5.0 [2. 0.]\n"), checked.stderr
    assert "2 the same, 0 different" in checked.stderr


def test_verify_catches_an_entry_that_differs_from_a_fresh_build(sandbox):
    # Numba's own lowerings, swapped for each other in its private state, are the kind of thing that verify is for.
    source = """
        import operator, os, numba as nb
        context = nb.core.registry.cpu_target.target_context
        context.refresh()
        context._defns[operator.add] = context._defns[{"1": operator.sub, "2": operator.mul}[os.environ["N"]]]
        print(nb.njit(lambda x: x + 1)(2))
    """
    assert cached(sandbox, source, N="1").stdout == "1\n"
    checked = sandbox.cli("cache", "verify", "app.py", N="2")
    assert (checked.returncode, checked.stdout, entries(sandbox)) == (1, "2\n", [])


FAULTY = """
    import os
    import numba as nb, numpy as np
    from jitscope.frameworks.numba.caching.questions import Attribute

    def ask(question):
        if question.name == os.environ["FAULT"]:
            os.environ["FAULT"] = ""
            raise ZeroDivisionError
        return usual(question)

    usual, Attribute.ask = Attribute.ask, ask

    @nb.njit
    def first():
        return np.zeros_like(1.0)  # whose helper reads `np.empty_like`

    @nb.njit
    def second():
        return np.zeros_like(1.0)

    @nb.njit
    def unrelated():
        return 7

    print(first(), second(), unrelated())
"""


def test_a_fault_of_ours_costs_its_build_and_those_that_reuse_its_helpers(sandbox):
    sandbox.write(FAULTY)
    done = sandbox.cli("run", "-q", "--cache", "-o", "run.db", "app.py", FAULT="empty_like")
    outcomes = [only(sandbox.load().builds, name).cache for name in ("first", "second", "unrelated")]
    assert (done.stdout, outcomes) == ("0.0 0.0 7\n", ["refused", "refused", "miss"])
    later = cached(sandbox, FAULT="")
    assert [only(later.builds, name).cache for name in ("first", "second", "unrelated")] == ["miss", "miss", "hit"]


def test_clear_removes_only_our_entries(sandbox):
    cached(sandbox, PROGRAM % 3)
    (entry,) = entries(sandbox)
    theirs = [entry.with_name("notes.entry"), entry.parents[2] / "data.txt"]
    for path in theirs:
        path.write_text("mine")
    assert "Removed 1 entry" in sandbox.cli("cache", "clear").stdout
    assert (os.path.exists(entry), [path.read_text() for path in theirs]) == (False, ["mine", "mine"])
    assert "not a size" in sandbox.cli("cache", "prune", JITSCOPE_CACHE_SIZE="lots").stderr


def test_a_type_that_holds_itself_is_refused(sandbox):
    source = """
        import numba as nb
        from numba.extending import intrinsic, models, overload, register_model

        class Ring(nb.types.Type):
            def __init__(self):
                super().__init__("ring")
                self.next = self

        register_model(Ring)(models.OpaqueModel)

        @intrinsic
        def ring(typing_context):
            return Ring()(), lambda context, *_: context.get_dummy_value()

        def size(each): pass
        overload(size)(lambda each: lambda each: 1)

        @nb.njit
        def kernel():
            return size(ring())

        print(kernel())
    """
    for recording in (cached(sandbox, source), cached(sandbox)):
        build = only(recording.builds, "kernel")
        assert (recording.stdout, build.cache, recording.warnings) == ("1\n", "refused", [])
        assert "`ring` holds itself" in build.cause
