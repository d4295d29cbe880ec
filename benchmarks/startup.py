"""Time added to the user's process, from its start to its end, for an empty program."""

import compileall
import subprocess
import sys
import time
from operator import sub

from harness import cold_caches, paired, rounds, show

import jitscope
from jitscope.recorder import environment


def elapsed_ms(recorded: bool) -> float:
    with cold_caches() as (folder, env):
        if recorded:
            environment.follow(env, str(folder))
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)
        result = (time.perf_counter() - start) * 1000
        assert len(list(folder.glob("*.log"))) == recorded
        return result


if __name__ == "__main__":
    compileall.compile_dir(jitscope.__path__[0], quiet=1)  # as pip does, but not for an editable install
    samples = rounds(61, {"plain": lambda: elapsed_ms(False), "jitscope": lambda: elapsed_ms(True)})
    show("Empty Python process, plain", samples["plain"], unit=" ms")
    show("  added by jitscope", paired(samples, "jitscope", sub), 15, " ms")
