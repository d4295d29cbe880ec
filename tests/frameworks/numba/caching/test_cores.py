"""The size of the thread pool counts only for the builds that depend on it."""

import json

APP = """
    import json
    import numba as nb
    import numpy as np
    from numba.extending import intrinsic
    from numba.np.ufunc import parallel
    from numba.np.ufunc.parallel import get_thread_count as count

    def constant(read):
        @intrinsic
        def generated(_):
            return nb.int64(), lambda context, *_: context.get_constant(nb.int64, read())
        return nb.njit(lambda: generated())

    @nb.njit
    def serial():
        return 42

    @nb.njit(parallel=True)
    def threaded():
        used = np.zeros(8)
        for _ in nb.prange(64):
            used[nb.get_thread_id()] = 1
        return nb.get_num_threads() if used.any() else 0

    @nb.njit
    def limit_to_two():
        nb.set_num_threads(2)
        return 2

    def passed(module=parallel):
        return module.NUM_THREADS

    functions = {
        "serial": serial,
        "threaded": threaded,
        "setting": nb.njit(lambda: nb.config.NUMBA_NUM_THREADS),
        "constant": nb.njit(lambda: parallel.NUM_THREADS),
        "generator's setting": constant(lambda: nb.config.NUMBA_NUM_THREADS),
        "generator's call": constant(count),
        "generator's module": constant(passed),
        "limit": limit_to_two,
    }
    outcomes = {}
    for name, function in functions.items():
        try:
            result = function()
        except ValueError:
            result = "too many"
        outcomes[name] = [result, "hit" if function.stats.cache_hits else "miss"]
    print(json.dumps(outcomes))
"""

# Numba takes the number of cores from here.
CORES = "\n    import os; os.sched_getaffinity = lambda _: range(int(os.environ['CORES']))"


def test_another_number_of_cores_misses_only_where_the_code_holds_it(sandbox, monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)

    def outcomes(cores):
        start = f"{CORES}\n    import jitscope; jitscope.enable_cache()"
        return json.loads(sandbox.python(start + APP, CORES=cores).stdout)

    assert outcomes("3")["limit"] == [2, "miss"]
    on_one = outcomes("1")
    assert (on_one.pop("serial"), on_one.pop("threaded")) == ([42, "hit"], [1, "hit"])
    assert on_one.pop("limit") == ["too many", "miss"]
    assert on_one == {name: [1, "miss"] for name in on_one}
    assert {outcome for _, outcome in outcomes("3").values()} == {"hit"}
