"""Time added to the user's process, from its start to its end, for an empty program."""

import compileall
import subprocess
import sys
import sysconfig
import time
from operator import sub
from pathlib import Path

from harness import cold_caches, paired, rounds, show

import jitscope
from jitscope.recorder import environment

START_UP_FILE = Path(sysconfig.get_path("platlib"), "jitscope.pth")

# Reads a copy of the file twice, as Python does in a virtual environment, and prints the CPU time of that.
READING = """
import site, time
start = time.process_time()
site.addpackage(".", "jitscope.pth", set())
site.addpackage(".", "jitscope.pth", set())
print((time.process_time() - start) * 1000)
"""


def start_up_file_ms(value: str | None) -> float:
    """What the start-up file costs with this value of JITSCOPE_CACHE. It is too little to show in a process's time."""
    with cold_caches() as (folder, env):
        (folder / START_UP_FILE.name).write_bytes(START_UP_FILE.read_bytes())
        env["PYTHONPATH"] = str(Path(jitscope.__file__).parents[1])
        del env["JITSCOPE_CACHE"]
        if value is not None:
            env["JITSCOPE_CACHE"] = value
        done = subprocess.run([sys.executable, "-S", "-c", READING], cwd=folder, env=env, capture_output=True)
        assert done.stderr == b"", done.stderr
        return float(done.stdout)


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
    samples = rounds(61, {"unset": lambda: start_up_file_ms(None), "set": lambda: start_up_file_ms("1")})
    show("The start-up file, with JITSCOPE_CACHE unset", samples["unset"], 1, " ms")
    show("  with JITSCOPE_CACHE=1, and no framework", samples["set"], unit=" ms")
