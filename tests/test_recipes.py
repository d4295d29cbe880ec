"""Runs the commands of the recipes in docs/cache-sharing.md, each on machines that are only folders."""

import json
import re
import shlex
import shutil
from pathlib import Path

import yaml

from support import Sandbox

PAGE = Path(__file__).parents[1] / "docs/cache-sharing.md"

APP = """
    import os

    import numba

    @numba.njit
    def twice(x):
        return 2 * x

    def main():
        result = twice(21)
        os.write(1, f"{result} {'hit' if twice.stats.cache_hits else 'miss'}\\n".encode())  # ranks share the output

    if __name__ == "__main__":
        main()
"""


def blocks(heading):
    section = PAGE.read_text().partition(f"\n### {heading}\n")[2].partition("\n### ")[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


class Machine(Sandbox):
    """A checkout of the app, with a home and a disk of its own. What it requires is installed already."""

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "tmp").mkdir(parents=True)
        self.write(APP)
        self.write("import app\ndef test_app(capfd):\n    with capfd.disabled(): app.main()", "test_app.py")
        self.write("jitscope\nnumba\npytest", "requirements.txt")

    def shell(self, script, **env):
        offline = {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = self.call(["bash", "-ec", script], TMPDIR=str(self.folder / "tmp"), **offline, **env)
        assert (done.returncode, "jitscope: warning" in done.stderr) == (0, False), (script, done.stdout, done.stderr)
        return re.findall(r"42 (hit|miss)", done.stdout)


def test_a_container_starts_warm(tmp_path):
    (dockerfile,) = blocks("A container image")
    instructions = [line.split(" ", 1) for line in dockerfile.splitlines()]
    assert {word for word, _ in instructions} == {"FROM", "WORKDIR", "COPY", "RUN", "ENV", "CMD"}
    image, variables, outcomes = Machine(tmp_path / "image"), {}, []
    for word, text in instructions:
        if word == "ENV":
            variables |= dict(pair.split("=") for pair in shlex.split(text.replace("=/app/", f"={image.folder}/")))
        elif word == "RUN":
            outcomes += image.shell(text, **variables)
    assert outcomes == ["miss", "hit"]

    container = Machine(tmp_path / "container")
    assert container.shell(shlex.join(json.loads(dict(instructions)["CMD"])), **variables) == ["hit"]
    assert (image.folder / "app.cache").stat().st_mode & 0o044 == (image.folder / "app.py").stat().st_mode & 0o044


def test_a_ci_job_starts_from_the_one_before(tmp_path):
    job = yaml.safe_load(*blocks("A CI job"))
    (kept,) = [step["with"]["path"] for step in job["steps"] if step.get("uses", "").startswith("actions/cache")]
    script = "\n".join(step["run"] for step in job["steps"] if "run" in step)
    first, second = Machine(tmp_path / "first"), Machine(tmp_path / "second")
    assert first.shell(script, **job["env"]) == ["miss"]
    shutil.copy(first.folder / kept, second.folder)
    assert second.shell(script, **job["env"]) == ["hit"]


def test_every_rank_of_a_large_job_hits(tmp_path):
    small_job, large_job = blocks("A cluster")
    small, large = Machine(tmp_path / "small"), Machine(tmp_path / "large")
    assert sorted(small.shell(small_job)) == ["hit", "miss"]
    shutil.copy(small.folder / "app.cache", large.folder)
    assert large.shell(large_job, SLURM_NTASKS="3") == ["hit"] * 3
    assert list(large.folder.glob("**/*.entry")) == []
