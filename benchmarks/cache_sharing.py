"""A first call from a layer and from a server on the loopback address, against one that hits in the user's own folder.

Each run but the local one starts with an empty folder. The servers are the tests'; scripts/prepare_tests.py gets them.

Usage: python benchmarks/cache_sharing.py [ROUNDS [PROGRAM...]]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from operator import truediv
from pathlib import Path

from harness import PROGRAMS, cold_caches, rounds, show

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import servers

TARGET = 1.2
ENABLE = "import jitscope, runpy, sys; jitscope.enable_cache(); runpy.run_path(sys.argv.pop(1), run_name='__main__')"
COMMANDS = {
    "one-function": [str(PROGRAMS / "first_hit.py"), "one-function"],
    "stumpy": [str(PROGRAMS / "first_hit.py"), "stumpy"],
    "loopy": ["-c", ENABLE, str(PROGRAMS / "opencl_kernels.py"), "loopy"],
}

Variables = dict[str, str]


def launch(program: str, env: Variables, checksums: set[object]) -> float:
    """The seconds of the first call. A warning would mean that the source under test was passed over."""
    done = subprocess.run([sys.executable, *COMMANDS[program]], env=env, capture_output=True, check=True, text=True)
    assert "jitscope: warning" not in done.stderr, done.stderr
    printed = json.loads(done.stdout.splitlines()[-1])
    checksums.add(printed["checksum"])
    return printed["seconds"]["builds"]


def measure(program: str, count: int, started: list[servers.Server]) -> None:
    checksums: set[object] = set()
    with cold_caches() as (folder, env):
        env = {name: value for name, value in env.items() if not name.startswith("JITSCOPE_CACHE")}
        own, empty, exported = folder / "own", folder / "empty", folder / "exported.cache"

        def from_elsewhere(variables: Variables) -> float:
            shutil.rmtree(empty, ignore_errors=True)
            return launch(program, env | variables | {"JITSCOPE_CACHE_DIR": str(empty)}, checksums)

        local = env | {"JITSCOPE_CACHE_DIR": str(own)}
        show(f"{program}: a miss", [launch(program, local, checksums)], unit=" s")
        export = [sys.executable, "-m", "jitscope", "cache", "export", exported]
        subprocess.run(export, env=local, stdout=subprocess.DEVNULL, check=True)
        sources = {
            "a folder as a layer": {"JITSCOPE_CACHE_LAYERS": str(own)},
            "a file as a layer": {"JITSCOPE_CACHE_LAYERS": str(exported)},
        }
        for server in started:
            sources[server.kind] = server.variables(program)
            from_elsewhere(sources[server.kind])  # which fills it

        contenders = {name: partial(from_elsewhere, variables) for name, variables in sources.items()}
        samples = rounds(count, contenders | {"local": partial(launch, program, local, checksums)})
    show(f"{program}: a local hit", samples["local"], unit=" s")
    for name in sources:
        show(f"{program}: {name}, against that", list(map(truediv, samples[name], samples["local"])), TARGET)
    assert len(checksums) == 1, "the results differ"


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 9
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        started = [stack.enter_context(servers.running(kind, Path(folder, kind))) for kind in servers.KINDS]
        for program in sys.argv[2:] or COMMANDS:
            measure(program, count, started)


if __name__ == "__main__":
    main()
