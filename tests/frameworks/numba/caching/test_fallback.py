"""A function that our cache refuses behaves as it does without jitscope, its own `cache=True` included."""

import sys

import pytest

from support import only

# The refusal of `scaled` only shows during a compile.
UNTRACKABLE = """
    import os
    import numba as nb, numpy as np

    @nb.extending.intrinsic
    def scaled(_, x):
        def generate(context, builder, signature, args):
            return builder.mul(args[0], context.get_constant(nb.int64, %s))
        return nb.int64(nb.int64), generate
"""
FROM_ENVIRONMENT = 'int(os.environ.get("FACTOR", 2))'

KERNEL = """
    import numba as nb
    from lib import scaled

    @nb.njit(cache=True)
    def kernel(x):
        return scaled(x) + %s

    @nb.njit
    def caller(x):
        return kernel(x)

    print(caller(1), sum(kernel.stats.cache_hits.values()))
"""


def plain(sandbox):
    return sandbox.call([sys.executable, "app.py"])


def outcome(recording, name="kernel"):
    build = only(recording.builds, name)
    return build.cache, build.cause


def test_numbas_cache_answers_for_a_refused_function_and_the_report_says_so(sandbox):
    sandbox.write(UNTRACKABLE % FROM_ENVIRONMENT, "lib.py")
    first, second = sandbox.profile(KERNEL % 0, "--cache"), sandbox.profile(None, "--cache")
    assert (first.stdout, second.stdout) == ("2 0\n", "2 1\n")
    for recording, expected in ((first, "miss"), (second, "hit")):
        assert outcome(recording)[0] == expected
        assert "left to Numba's own cache, because " in outcome(recording)[1]
        assert outcome(recording, "caller")[0] == "refused"
    assert only(second.builds, "kernel").stages["compile"] == 0
    assert "`kernel`: left to Numba's own cache" in sandbox.cli("report", "run.db").stdout
    assert plain(sandbox).stdout == "2 1\n"


def test_our_cache_takes_over_once_the_cause_is_gone_and_numbas_misses(sandbox):
    sandbox.write(UNTRACKABLE % FROM_ENVIRONMENT, "lib.py")
    sandbox.profile(KERNEL % 0, "--cache")
    sandbox.write(UNTRACKABLE % 3, "lib.py")
    moved = sandbox.profile("\n\n" + KERNEL % 0, "--cache")
    assert (moved.stdout, outcome(moved)[0]) == ("3 0\n", "miss")
    sandbox.write(UNTRACKABLE % 40, "lib.py")
    assert sandbox.profile(None, "--cache").stdout == "40 0\n"


def test_undoing_an_edit_to_a_refused_function_does_not_get_the_edited_code(sandbox):
    sandbox.write(UNTRACKABLE % FROM_ENVIRONMENT, "lib.py")
    sandbox.write("\n    import os\n    OFFSET = int(os.environ['OFFSET'])" + KERNEL % "OFFSET")
    outputs = [sandbox.profile(None, "--cache", OFFSET=offset).stdout for offset in "0100"]
    assert outputs == ["2 0\n", "3 0\n", "2 0\n", "2 1\n"]


def test_a_stored_function_is_never_served_by_numbas_cache(sandbox):
    sandbox.write(UNTRACKABLE % 2, "lib.py")
    assert sandbox.python(KERNEL % 0).stdout == "2 0\n"
    sandbox.write(UNTRACKABLE % 30, "lib.py")
    assert plain(sandbox).stdout == "2 1\n"
    assert sandbox.profile(None, "--cache").stdout == "30 0\n"


def test_numbas_cache_answers_when_our_folder_cannot_be_used(sandbox):
    sandbox.write(UNTRACKABLE % 2, "lib.py")
    sandbox.write("", "file")
    sandbox.write(KERNEL % 0)
    runs = [sandbox.profile(None, "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "file/cache")) for _ in range(2)]
    assert [each.stdout for each in runs] == ["2 0\n", "2 1\n"]
    assert outcome(runs[1]) == ("hit", "left to Numba's own cache, because the cache folder cannot be used")


def test_a_refused_gufunc_leaves_numbas_cache_fit_for_a_plain_run(sandbox):
    sandbox.write(UNTRACKABLE % FROM_ENVIRONMENT, "lib.py")
    sandbox.write("""
        import numba as nb, numpy as np
        from lib import scaled
        parallel = nb.njit(lambda a: (a + 1).sum(), parallel=True)
        parallel(np.ones(2, int)[::-1])

        @nb.guvectorize(["void(i8[:], i8[:])"], "(n)->()", cache=True)
        def kernel(a, out):
            out[0] = scaled(parallel(a))

        print(kernel(np.arange(3)))
    """)
    outputs = [plain(sandbox).stdout]
    outputs += [sandbox.profile(None, "--cache").stdout for _ in range(2)]
    outputs += [plain(sandbox).stdout]
    assert outputs == ["12\n"] * 4
    assert only(sandbox.load().builds, "kernel").stages["compile"] == 0


@pytest.mark.parametrize("decorator", ["njit(cache=True)", "vectorize(['i8(i8)'], cache=True)"])
def test_a_function_without_a_file_may_ask_for_a_cache(sandbox, decorator):
    sandbox.write(f"""
        import numba as nb
        exec("@nb.{decorator}\\ndef kernel(x): return 2 * x")
        print(kernel(21))
    """)
    runs = [sandbox.profile(None, "--cache") for _ in range(2)]
    assert [(each.stdout, outcome(each)[0]) for each in runs] == [("42\n", "miss"), ("42\n", "hit")]
