"""Stencils for the tests of their cache, and a launcher through which a test can watch and disturb the compiler."""

import os
import re
import subprocess
import sys

from jitscope.buildcache.store import Store
from support import Sandbox

STENCILS = """
    import os, time
    from pathlib import Path

    import numpy as np
    from gt4py.cartesian import gtscript
    from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

    CONTROL = Path(os.environ["CONTROL"])

    def scale(a: Field[np.float64], b: Field[np.float64]):
        from __externals__ import GAIN

        with computation(PARALLEL), interval(...):
            b = GAIN * (a + 0.1)

    def define(backend="gt:cpu_ifirst", gain=2.0, kind=np.float64, make=gtscript.stencil, **options):
        return make(backend, scale, externals={"GAIN": gain}, dtypes={float: kind}, name="model.scale", **options)

    def result(stencil, **options):
        a, b = np.zeros((2, 2, 2)), np.zeros((2, 2, 2))
        stencil(a, b, **options)
        return float(b.mean())

    def compiles():
        return len(list(CONTROL.glob("started-*")))

    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)
"""

# It runs g++, but only once for each source in a test session, since a compile takes ten seconds.
LAUNCHER = """\
#!{python} -IS
import hashlib, os, re, shutil, signal, subprocess, sys, time
from pathlib import Path

signal.signal(signal.SIGINT, signal.SIG_DFL)
words, control = sys.argv[1:], Path(os.environ["CONTROL"])
if "-c" not in words:
    os.execvp("g++", ["g++", *words])

(control / f"started-{{os.getpid()}}").touch()
while (control / "hold").exists():
    time.sleep(0.01)
if (control / "kill").exists():
    (control / "kill").unlink()
    os.kill(os.getpid(), signal.SIGKILL)
if "-MF" not in words or "-DBROKEN" in words:
    os.execvp("g++", ["g++", *words, *(["-Wfatal-errors", "-Dnamespace=?"] if "-DBROKEN" in words else [])])

source, output, rule = (Path(words[words.index(flag) + 1]) for flag in ("-c", "-o", "-MF"))
text = source.read_text() + source.with_name("computation.hpp").read_text()
without_addresses = re.sub("[0-9]{{9,}}", "", text)
kept = Path(__file__).with_name(hashlib.sha256(without_addresses.encode()).hexdigest())
if not kept.exists():
    subprocess.run(["g++", *words], check=True)
    kept.with_suffix(".d").write_text(rule.read_text().replace(str(source.parent), "SCRATCH"))
    shutil.copy(output, kept)
shutil.copy(kept, output)
rule.write_text(kept.with_suffix(".d").read_text().replace("SCRATCH", str(source.parent)))
"""


def write_launcher(folder):
    path = folder / "c++"
    path.write_text(LAUNCHER.format(python=sys.executable))
    path.chmod(0o755)
    return path


class Project(Sandbox):
    """A working folder with `stencils.py` and `include/`. Those with one `home` share a cache, and nothing else."""

    def __init__(self, home, name, launcher="g++"):
        super().__init__(home / name)
        self.control = self.folder / "control"
        self.control.mkdir(parents=True)
        (self.folder / "tmp").mkdir()
        self.write(STENCILS, "stencils.py")
        self.write("#include_next <array>\n", "include/array")  # a header of the user's that every stencil reads
        self.settings = {
            "JITSCOPE_CACHE_DIR": str(home / "entries"),
            "JITSCOPE_JOBS": "2",
            "CONTROL": str(self.control),
            "TMPDIR": str(self.folder / "tmp"),
            "CXX": str(launcher),
            "CXXFLAGS": "",  # in the place of Python's own, whose debug information doubles the time
            "CPLUS_INCLUDE_PATH": "include",
            "PYTHONHASHSEED": "0",  # which decides the order of some generated code
            "OMP_NUM_THREADS": "1",
            "PYTHONWARNINGS": "ignore::UserWarning",
        }

    def env(self, **extra):
        return super().env(**self.settings | extra)

    def compiles(self):
        return len(list(self.control.glob("started-*")))

    def entries(self):
        """Those of compiled stencils. The entries of a stencil's parts have names such as "scale (gtir)"."""
        store = Store(self.folder.parent / "entries")
        return [entry.path for slot in store.own.slots() for entry in store.variants(slot) if " (" not in entry.name]


def cuda_home():
    """The toolkit of the nvcc on the path, which may be a wrapper."""
    plan = subprocess.run(["nvcc", "--dryrun", "-x", "cu", "-c", os.devnull], capture_output=True, text=True).stderr
    return os.path.dirname(os.path.realpath(re.search(r"_HERE_=(.*)", plan)[1]))
