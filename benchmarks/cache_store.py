"""A look-up, a process's exit and the commands on a store of 200,000 entries, against one of 200.

Usage: python benchmarks/cache_store.py [ENTRIES]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from operator import truediv
from pathlib import Path

from harness import rounds, show

from jitscope.buildcache import pruning
from jitscope.buildcache.entries import Artifact, encode
from jitscope.buildcache.exports import ExportedFile
from jitscope.buildcache.manifest import Input, digest
from jitscope.buildcache.request import Key
from jitscope.buildcache.store import Store

SMALL = 200
LIMIT = 10**10
MANIFEST = {f"input {number}": Input(digest(str(number))) for number in range(40)}


def filled(folder: Path, count: int) -> Store:
    """This process stays small, since a child's peak memory is never less than its parent's."""
    store = Store(folder)
    store.open()
    content = encode(Key("toy", "f", "", MANIFEST), {}, Artifact(b"code", {}))
    first = store.path_for(digest("0"), MANIFEST, {})
    for number in range(count):
        store.put(store.own.path_of(digest(str(number)), first.stem), content)
    command(store, "prune")
    return store


def look_ups_s(store: Store, count: int) -> float:
    """The processor time of a hundred."""
    start = time.process_time()
    for number in random.sample(range(count), 100):
        (path,) = store.candidates(digest(str(number)), MANIFEST)
        assert store.read(path)
    return time.process_time() - start


def exit_s(store: Store) -> float:
    start = time.process_time()
    pruning.prune_if_full(store.own, LIMIT)
    return time.process_time() - start


def command(store: Store, *words: str) -> None:
    env = os.environ | {"JITSCOPE_CACHE_DIR": str(store.root)}
    child = subprocess.Popen([sys.executable, "-m", "jitscope", "cache", *words], env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    show(f"{store.root.name}, cache {words[0]}: processor time", [usage.ru_utime + usage.ru_stime], unit=" s")
    show(f"{store.root.name}, cache {words[0]}: peak memory", [usage.ru_maxrss / 1000], unit=" MB")


def compare(label: str, small: Store, large: Store, count: int) -> None:
    times = rounds(15, {"small": lambda: look_ups_s(small, SMALL), "large": lambda: look_ups_s(large, count)})
    show(f"a look-up in {label}", [each * 1e4 for each in times["large"]], unit=" us")
    show(f"that, against one in {SMALL} entries", list(map(truediv, times["large"], times["small"])))


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = filled(Path(folder, "small"), SMALL), filled(Path(folder, "large"), count)
        compare("the folder", small, large, count)
        show("the check of its size at an exit", [exit_s(large) * 1e3], unit=" ms")
        command(large, "stats")
        for store in (small, large):
            command(store, "export", f"{store.root}.cache")
            store.shelves = [ExportedFile(Path(f"{store.root}.cache"))]
        compare("the exported file", small, large, count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
