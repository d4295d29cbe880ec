"""`jitscope cache warm`, on a small library of the test's own."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from buildcache import toy

from jitscope.cli.main import main
from jitscope.cli.warming import pool
from jitscope.cli.warming.plan import Schedule
from jitscope.model.records import Recipe
from jitscope.store import database
from support import JITSCOPE, Sandbox

LIBRARY = """
    import functools
    import numba
    from numba.experimental import jitclass
    from numba.extending import register_jitable

    @numba.njit
    def inner(x):
        return x * 2.0

    @numba.njit(fastmath=True)
    def fast(x):
        return inner(x) + 1

    @numba.njit
    def exact(x):  # whose callee has the options of its first caller
        return inner(x) + 2

    @numba.njit("int64(int64)")
    def eager(n):
        return n + 1

    @functools.lru_cache
    def power(n):
        return numba.njit(lambda x: inner(x) ** n)

    def applier(function):
        function = register_jitable(function)
        return numba.njit(lambda x: function(x) + 1)

    @numba.vectorize
    def twice(x):
        return 2 * x

    def summer(k):
        @numba.guvectorize(["(f8[:], f8[:])"], "(n)->()", target="parallel")
        def total(x, out):
            out[0] = x[0] + k
        return total

    @jitclass([("n", numba.int64)])
    class Counter:
        def __init__(self, n):
            self.n = n

    def set_up():
        global late
        late = numba.njit(lambda x: x - 1)

    @numba.njit
    def uses_late(x):
        return late(x)
"""
WORKING_MODULE = """
    import numba
    open("ran", "a").close()

    @numba.njit
    def shifted(x):
        return x + 3
    shifted(1)
"""
PROGRAM = """
    import collections, enum
    import numba, numpy as np
    from numba.experimental import jitclass
    import library, work

    open("ran", "a").close()
    x = np.arange(4.0)
    library.set_up()
    print(library.fast(1.0), library.exact(1.0), library.power(2)(1.0), library.power(3)(1.0), library.uses_late(2))
    print(library.applier(lambda v: v * 5)(1), library.twice(x), library.summer(3)(x), library.Counter(1).n)

    Point = collections.namedtuple("Point", "x y")
    Mode = enum.IntEnum("Mode", "ON OFF")
    TABLE, LARGE = np.arange(3), np.ones(200_000)

    class BadPoint(ValueError):
        pass

    @numba.njit("int64(int64)")
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    @numba.njit
    def own(point, function):
        if point.x < 0:
            raise BadPoint("negative")
        return factorial(point.x) + TABLE[1] + LARGE[2] + work.shifted(point.y) + Mode.ON.value + function(1.0)

    @jitclass
    class Box:
        size: int
        def __init__(self, size):
            self.size = size
        @property
        def double(self):
            return 2 * self.size

    callback = numba.cfunc("f8(f8)")(lambda v: v + 1)
    smooth = numba.stencil(lambda a: a[-1] + a[1])
    print(own(Point(3, 4), library.exact), Box(1).double, callback.ctypes(1.0), smooth(x))
"""
# Importing it does what the variable TROUBLE says.
FRAGILE = """
    import os, time
    exec(os.environ.get("TROUBLE", ""))
    import numba
    GAIN = 2

    @numba.njit
    def first(x):
        return x * GAIN

    def make():
        return numba.njit(lambda x: x + 100)
"""
HANG = "open('hanging', 'w').write(str(os.getpid())); time.sleep(600)"


def record(box, *program):
    done = box.cli("run", "-q", "--cache", "-o", "run.db", *program, JITSCOPE_CACHE_DIR=str(box.folder / "first"))
    assert (done.returncode, done.stderr) == (0, "")
    assert not [each for each in box.load().warnings if each.id.startswith("hook")]
    return done


def require_hits(box):
    return box.cli("run", "-q", "--cache", "--require-hits", "-o", "again.db", "app.py")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("original"))
    box.write(FRAGILE, "fragile.py")
    box.write("""
        import numba, fragile
        print(fragile.first(1), fragile.make()(1), numba.njit(lambda x: -x)(1))
    """)
    record(box, "app.py")
    return box


@pytest.fixture
def moved(original, sandbox):
    """A recorded program in another folder, with an empty cache."""
    for name in ("app.py", "fragile.py", "run.db"):
        shutil.copy(original.folder / name, sandbox.folder)
    return sandbox


def test_the_next_run_hits_and_no_script_is_run(sandbox):
    sandbox.write(LIBRARY, "library/__init__.py")
    sandbox.write(WORKING_MODULE, "work.py")
    sandbox.write(PROGRAM)
    first = record(sandbox, "app.py")
    (sandbox.folder / "ran").unlink()

    done = sandbox.cli("cache", "warm", "run.db", "-j", "2")
    count = len(database.read(sandbox.folder / "run.db").recipes)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 1), done.stdout
    assert done.stdout.startswith(f"Warmed {count} builds")
    assert [line.split()[0] for line in done.stderr.splitlines()] == [f"[{n + 1}/{count}]" for n in range(count)]
    assert not (sandbox.folder / "ran").exists()

    again = require_hits(sandbox)
    assert (again.returncode, again.stderr, again.stdout) == (0, "", first.stdout)


def test_a_moved_and_edited_library_is_warmed_as_it_is_now(moved):
    moved.write(FRAGILE.replace("GAIN = 2", "GAIN = 7").replace("100", "200"), "fragile.py")
    done = moved.cli("cache", "warm", "run.db", "-j", "2")
    assert done.returncode == 0
    assert "`fragile.first`: `fragile.GAIN` changed from 2 to 7" in done.stdout
    assert "in the run's order" in done.stderr
    again = require_hits(moved)
    assert (again.returncode, again.stdout) == (0, "7 201 -1\n")


def test_builds_that_depend_on_their_order_are_repeated_in_it(sandbox):
    sandbox.write("""
        import numba
        quick = numba.njit(lambda z: z / z, fastmath=True)  # whose helper for division the next one gets too
        exact = numba.njit(lambda z: 1j / z)
        caller = numba.njit(lambda z: exact(z) + quick(z))
        print(quick(1.1 + 0.3j), caller(1.1 + 0.3j))
    """)
    record(sandbox, "app.py")
    done = sandbox.cli("cache", "warm", "run.db", "-j", "2")
    assert (done.returncode, len(done.stdout.splitlines()), done.stdout.startswith("Warmed 3 builds")) == (0, 1, True)
    assert (done.stderr.count("(put off)"), done.stderr.count("in the run's order")) == (1, 3)
    assert require_hits(sandbox).returncode == 0


def install_extension(sandbox, init):
    sandbox.write(init, "extension/__init__.py")
    sandbox.write("[numba_extensions]\ninit = extension:init", "extension-1.dist-info/entry_points.txt")
    sandbox.write("Name: extension\nVersion: 1", "extension-1.dist-info/METADATA")


def assert_warms_to_hits(sandbox, program):
    sandbox.write(program)
    record(sandbox, "app.py")
    warmed = sandbox.cli("cache", "warm", "run.db")
    assert (warmed.returncode, "other inputs" in warmed.stdout) == (0, False), warmed.stdout
    sandbox.profile(None, "--cache", "--require-hits")


@pytest.mark.parametrize("on_import", ["", "numba.njit('f8(f8)')(lambda x: x + 1)"], ids=["declares", "compiles"])
def test_an_installed_extensions_modules_are_imported_in_its_own_order(sandbox, on_import):
    overloading = """
        import numba

        @numba.extending.overload({})
        def declines(value):
            return None
    """
    sandbox.write(overloading.format("len"), "extension/first.py")
    sandbox.write(overloading.format("abs") + overloading.format("len") + f"    {on_import}", "extension/second.py")
    install_extension(sandbox, "def init():\n    from extension import first, second")
    assert_warms_to_hits(sandbox, "import numba\nprint(numba.njit(lambda x: abs(x) + len((x, x)))(1.0))")


def test_a_module_that_a_thread_imports_while_the_extensions_load_is_imported_for_warming(sandbox):
    overloading = """
        import numba, textwrap

        @numba.extending.overload(textwrap.dedent)
        def increments(x):
            return lambda x: x + 1
    """
    sandbox.write(overloading, "overloading.py")
    install_extension(sandbox, "meanwhile = []\ndef init():\n    for step in meanwhile:\n        step()")
    program = """
        import extension, numba, textwrap, threading

        thread = threading.Thread(target=__import__, args=["overloading"])
        extension.meanwhile += [thread.start, thread.join]
        print(numba.njit(lambda x: textwrap.dedent(x))(1.0))
    """
    assert_warms_to_hits(sandbox, program)


def test_what_cannot_be_warmed_is_listed_with_the_reason(sandbox):
    shutil.copy(toy.__file__, sandbox.folder)
    sandbox.write("1 2", "sums")
    sandbox.write("""
        import numba, toy
        from numba.experimental import structref

        @structref.register
        class Pair(numba.types.StructRef):
            pass

        @numba.njit
        def is_missing(pair):
            return pair is None

        @numba.jit(forceobj=True, looplift=False)
        def parse(text):
            return int(text)

        is_missing.compile((Pair([("x", numba.int64)]),))
        parse("1")
        toy.build(toy.runtime.enable([]), "sums")
    """)
    record(sandbox, "app.py")
    done = sandbox.cli("cache", "warm", "run.db")
    assert (done.returncode, done.stdout.splitlines()[1:]) == (
        0,
        [
            "Could not be warmed:",
            "  `is_missing`: it uses the class `Pair`, which no import gives",
            "  `parse`: not cached, because it uses object mode",
            "  `sums`: the cache does not serve toy",
        ],
    )


def test_a_script_is_not_imported_through_another_module(sandbox):
    sandbox.write(WORKING_MODULE, "work.py")
    sandbox.write("import numba, work\nhalf = numba.njit(lambda x: x / 2)", "later.py")
    sandbox.write("import work, later\nlater.half(1)")
    record(sandbox, "app.py")
    (sandbox.folder / "ran").unlink()
    done = sandbox.cli("cache", "warm", "run.db", "-j", "1")
    assert "it needs `work`, whose import would run the program's work" in done.stdout
    assert (done.returncode, (sandbox.folder / "ran").exists()) == (1, False)


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("os.kill(os.getpid(), 9)", "the worker that was importing `fragile` died of 'Killed'"),
        ("raise SystemExit('no licence')", "`fragile` cannot be imported (SystemExit: no licence)"),
    ],
)
def test_a_bad_import_gets_one_message_and_the_rest_is_warmed(moved, trouble, reason):
    done = moved.cli("cache", "warm", "run.db", "-j", "1", TROUBLE=trouble)
    summary, _, listed = done.stdout.splitlines()
    assert (done.returncode, summary.startswith("Warmed 1 build in")) == (1, True)
    assert listed == f"  `fragile.first` and `fragile.make.<lambda>`: {reason}"
    assert "Traceback" not in done.stderr


def test_a_worker_that_hangs_is_stopped(moved, monkeypatch, capsys):
    capture = database.read(moved.folder / "run.db")
    del capture.recipes[2:]
    database.save(capture, moved.folder / "run.db")
    monkeypatch.chdir(moved.folder)
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(moved.folder / "cache"))
    monkeypatch.setenv("TROUBLE", HANG)
    monkeypatch.setattr(pool, "PATIENCE_S", 5)
    monkeypatch.setattr(pool, "SLOWDOWN", 0)
    assert main(["cache", "warm", "run.db", "-j", "1"]) == 1
    assert capsys.readouterr().out.count("importing `fragile` hung, and was stopped after 5.00 s") == 1


def test_ctrl_c_ends_the_workers(moved):
    command = [*JITSCOPE, "cache", "warm", "run.db", "-j", "1"]
    note = moved.folder / "hanging"
    with subprocess.Popen(command, cwd=moved.folder, env=moved.env(TROUBLE=HANG), stderr=subprocess.PIPE) as warming:
        while warming.poll() is None and not (note.exists() and note.read_text()):
            time.sleep(0.05)
        warming.send_signal(signal.SIGINT)
        errors = warming.stderr.read().decode()
    assert warming.returncode == 130
    assert errors == "jitscope: interrupted after 0 of 3 builds. The same command goes on from there.\n"
    with pytest.raises(ProcessLookupError):
        os.kill(int(note.read_text()), 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run.db", "-j", "0"], "'0' is not a whole number from 1"),
        (["run.db", "-j", "many"], "'many' is not a whole number from 1"),
        (["absent.db"], "does not exist"),
        ([str(Path(__file__).parents[1] / "store/format-1/run.db")], "is in format 1"),
        (["plain.db"], "made without --cache"),
        (["older.db"], "recorded under Python 3.4"),
    ],
)
def test_bad_input_gets_one_message(moved, monkeypatch, capsys, words, message):
    capture = database.read(moved.folder / "run.db")
    capture.processes[0].python = "3.4.0"
    database.save(capture, moved.folder / "older.db")
    if words == ["plain.db"]:
        moved.cli("run", "-q", "-o", "plain.db", "app.py")
    monkeypatch.chdir(moved.folder)
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(moved.folder / "cache"))
    assert main(["cache", "warm", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_callees_go_first_and_then_the_costliest_chain():
    def recipe(name, seconds, *needs):
        return Recipe(
            id=name, framework="numba", name=name, seconds=seconds, needs=needs, modules=[], body="", obstacle=None
        )

    recipes = [recipe("cheap", 1), recipe("dear", 5), recipe("callee", 1), recipe("caller", 9, "callee", "unknown")]
    schedule = Schedule(recipes, in_order=False)
    callee = schedule.take()
    assert [callee.name, schedule.take().name, schedule.ready_count] == ["callee", "dear", 1]
    schedule.finish(callee)
    caller = schedule.take()
    assert schedule.with_needs(caller, leaving_out=set()) == [callee, caller]
    assert schedule.with_needs(caller, leaving_out={"callee"}) == [caller]
