"""Installs each archive that it is given into a clean virtual environment outside the checkout, and tries it there.

`make dist` runs this on the sdist and the wheel. It stops at the first step that fails.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """
import numba

@numba.njit
def twice(x):
    return 2 * x

print(twice(21))
"""


class Installation:
    """A clean virtual environment in a folder, which is also where its commands run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self._variables["JITSCOPE_CACHE"] = "0"
        self._variables["JITSCOPE_CACHE_DIR"] = str(folder / "builds")
        self._variables["XDG_STATE_HOME"] = str(folder / "state")
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def run(self, program: str, *words: str, **variables: str) -> str:
        """Run one of the environment's programs, and return what it printed."""
        print(" ", program, *words, flush=True)
        command = [self.folder / "venv" / "bin" / program, *words]
        env = self._variables | variables
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{done.stdout}{done.stderr}That command failed with status {done.returncode}.")
        return done.stdout


def require(condition: bool, fault: str) -> None:
    if not condition:
        sys.exit(fault)


def try_archive(archive: Path, installation: Installation) -> None:
    run = installation.run

    # First without extras: the commands must start with only the declared dependencies.
    run("pip", "install", "--no-cache-dir", str(archive))
    require("Call timer: C" in run("jitscope", "doctor"), "The C timer is not in the installed package.")
    run("jitscope", "bench", "inplace", "-p", "impl=c", "-p", "n=64", "--max-time", "0.05")

    run("pip", "install", "numba")
    run("jitscope", "demo")
    (installation.folder / "app.py").write_text(PROGRAM)
    for expected in ("miss", "hit"):
        printed = run("jitscope", "run", "--cache", "-o", f"{expected}.db", "app.py")
        require(printed == "42\n", f"The program printed {printed!r}, not 42.")
        report = json.loads(run("jitscope", "report", f"{expected}.db", "--format", "json"))
        outcomes = [build["cache"] for build in report["builds"]]
        require(outcomes == [expected], f"The cache gave {outcomes}, not one {expected}.")
    printed = run("python", "-c", f"{PROGRAM}print(sum(twice.stats.cache_hits.values()))", JITSCOPE_CACHE="1")
    require(printed == "42\n1\n", f"With JITSCOPE_CACHE=1, the program printed {printed!r}, not 42 and one hit.")
    run("jitscope", "report", "miss.db", "-o", "report.html")
    require("twice" in (installation.folder / "report.html").read_text(), "The HTML report lacks the kernel.")
    run("jitscope", "diff", "miss.db", "hit.db")

    run("pip", "uninstall", "--yes", "jitscope")
    require(not any(installation.folder.glob("venv/**/jitscope.pth")), "The start-up file outlasts the package.")


def main(archives: list[str]) -> None:
    for name in archives:
        archive = Path(name).resolve()
        require(archive.is_file(), f"There is no archive {name}. `make dist` builds them.")
        print(f"Trying {archive.name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            try_archive(archive, Installation(Path(folder)))
        print(f"{archive.name} works.")


if __name__ == "__main__":
    require(len(sys.argv) > 1, "Name the archives to try, or run `make dist`.")
    main(sys.argv[1:])
