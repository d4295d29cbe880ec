"""A library's second process with the cache, against its second process today; and a miss against a plain build."""

import json
import os
import subprocess
import sys
import time
from typing import Any

from harness import PROGRAMS, cold_caches, show

LIBRARIES = ("stumpy", "pynndescent", "fast_hdbscan", "numbagg")


def two_processes(*arguments: str) -> list[dict[str, Any]]:
    results = []
    with cold_caches() as (folder, env):
        for _ in range(2):
            start, cpu = time.perf_counter(), os.times().children_user
            command = [sys.executable, str(PROGRAMS / "library_call.py"), *arguments]
            output = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout
            results.append(json.loads(output) | {"process_s": time.perf_counter() - start})
            results[-1]["cpu_s"] = os.times().children_user - cpu
    return results


if __name__ == "__main__":
    for library in sys.argv[1:] or LIBRARIES:
        (plain, today), (miss, hit) = two_processes(library), two_processes(library, "--cache")
        assert plain["checksum"] == miss["checksum"] == hit["checksum"]
        print(f"{library}, second process: today and cached")
        for part in ("import_s", "call_s", "process_s"):
            print(
                f"  {part[:-2]:<10}{today[part]:8.2f} s {hit[part]:8.2f} s {today[part] / hit[part]:8.1f} times",
                flush=True,
            )
        show("  first call, cached / today", [hit["call_s"] / today["call_s"]], 1 / 20)
        show("  first process, cached / plain, in CPU time", [miss["cpu_s"] / plain["cpu_s"]], 1.05)
