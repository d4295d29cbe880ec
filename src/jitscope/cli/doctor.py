"""`jitscope doctor`."""

from __future__ import annotations

import argparse
import json
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

from jitscope import __version__
from jitscope.cli.parsing import Commands
from jitscope.frameworks import FRAMEWORKS
from jitscope.recorder.adapters import Framework
from jitscope.recorder.timer import NATIVE


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "doctor",
        help="list frameworks, versions, working hooks and devices",
        description="Places the hooks in each installed framework, and records a tiny kernel to see that they work.",
        epilog="example:\n  jitscope doctor",
    )
    return parser


def execute(_: argparse.Namespace) -> int:
    print(f"jitscope {__version__} on Python {platform.python_version()} ({sys.executable})")
    print("Call timer: " + ("C" if NATIVE else "pure Python, which is slower; reinstall with a C compiler"))
    print(f"--cuda: {_cuda()}. It is unverified: `make test-gpu` has not yet passed on a GPU.")
    with ThreadPoolExecutor(2) as pool:
        for lines in pool.map(_examine, FRAMEWORKS):
            print("", *lines, sep="\n", flush=True)
    return 0


def _cuda() -> str:
    from jitscope.frameworks.cupti import collector

    if not collector.library_path():
        return "unavailable; reinstall with a C compiler"
    if not collector.driver():
        return "unavailable; this machine has no NVIDIA driver"
    return next(
        (f"ready, with {path}" for path in collector.cupti_paths()), "install nvidia-cuda-cupti, or set CUDA_HOME"
    )


def _examine(framework: Framework) -> list[str]:
    """In a process of its own, because a broken driver can crash on import."""
    if find_spec(framework.module) is None:
        return [f"{framework.title}: not installed"]
    command = [sys.executable, "-m", "jitscope.cli.probe", framework.module]
    try:
        with tempfile.TemporaryDirectory() as folder:  # some frameworks build in the current folder
            done = subprocess.run(command, capture_output=True, text=True, timeout=300, input="", cwd=folder)
    except subprocess.TimeoutExpired:
        return [f"{framework.title}: installed, but a test kernel did not finish in five minutes"]
    try:
        return _describe(framework, json.loads(done.stdout.splitlines()[-1]))
    except (ValueError, IndexError):
        last_words = done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
        return [f"{framework.title}: installed, but cannot be used: {last_words[0]}"]


def _describe(framework: Framework, probe: dict[str, Any]) -> list[str]:
    tested = " to ".join(dict.fromkeys(framework.tested))
    verdict = "tested" if framework.is_tested(probe["version"]) else "NOT a tested version; tested"
    missing = [point for point, placed in probe["hooks"].items() if not placed]
    return [
        f"{framework.title} {probe['version']} ({verdict}: {tested})",
        f"  hooks: {len(probe['hooks']) - len(missing)} of {len(probe['hooks'])} in place",
        *(f"  missing: {point}" for point in missing),
        f"  test kernel: {probe['outcome']}",
        *(f"  device: {device}" for device in probe["devices"]),
    ]
