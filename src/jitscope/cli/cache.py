"""`jitscope cache`."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING

from jitscope.cli import process, run
from jitscope.cli.parsing import Commands
from jitscope.model.errors import JitscopeError
from jitscope.model.wording import plural, printable, size

if TYPE_CHECKING:
    from jitscope.buildcache.store import Entry, Store


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "cache",
        help="look into, check or empty the build cache",
        description="Manages the cache of `jitscope run --cache`. JITSCOPE_CACHE_DIR moves it.",
        epilog="examples:\n  jitscope cache explain diffuse\n  jitscope cache verify app.py",
    )
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    words = {"explain": " diffuse", "verify": " app.py"}
    for action in (stats, explain, verify, prune, clear):
        each = actions.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        each.epilog = f"example:\n  jitscope cache {action.__name__}{words.get(action.__name__, '')}"
        each.set_defaults(action=action)
        if action is explain:
            each.add_argument("name", nargs="?", help="a part of a function's name, to list what it depends on")
        if action is verify:
            each.usage = "jitscope cache verify [SCRIPT [ARGS] | -m MODULE [ARGS] | -- COMMAND [ARGS]]"
            each.add_argument("--program", action="append", default=[], help=argparse.SUPPRESS)
    return parser


def execute(options: argparse.Namespace) -> int:
    from jitscope.buildcache import folder
    from jitscope.buildcache.store import Store

    store = Store(folder.location())
    if store.root.exists() and not store.root.is_dir():
        raise JitscopeError(f"{store.root} is not a folder. Set JITSCOPE_CACHE_DIR to one.")
    return options.action(store, options) or 0


def _slots(store: Store) -> list[list[Entry]]:
    """The variants in each slot that has any, by the function's name."""
    slots = [store.variants(slot) for slot in store.slots()]
    return sorted(filter(None, slots), key=lambda variants: variants[0].name)


def stats(store: Store, _: argparse.Namespace) -> None:
    """say where the cache is, and how much it holds"""
    from jitscope.buildcache import folder

    entries = [entry for variants in _slots(store) for entry in variants]
    print(f"Folder:  {store.root}")
    print(f"Size:    {size(sum(entry.size for entry in entries))} of {size(folder.size_limit())}")
    kinds = ", ".join(f"{count:,} {name}" for name, count in Counter(each.framework for each in entries).most_common())
    print(printable(f"Entries: {len(entries):,} ({kinds})") if entries else "Entries: 0")
    if store.root.exists():
        folder.check_trusted(store.root)


def explain(store: Store, options: argparse.Namespace) -> None:
    """list the cached functions, and how the variants of each differ"""
    from jitscope.buildcache.manifest import explain_miss

    slots = [variants for variants in _slots(store) if (options.name or "") in variants[0].name]
    if not slots and options.name:
        raise JitscopeError(
            f"No cached function has {options.name!r} in its name. `jitscope cache explain` lists them."
        )
    if not slots:
        print("The cache is empty. Fill it with `jitscope run --cache SCRIPT`.")
        return
    listed = [variants for variants in slots if options.name or not variants[0].details.get("is_helper")]
    lines = []
    for variants in listed:
        newest = variants[0]
        lines.append(f"{newest.name}{newest.details.get('signature', '')}  [{newest.framework}, {size(newest.size)}]")
        for entry, older in pairwise(variants):
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(older.used))
            lines.append(f"  since the variant last used {used}: {explain_miss([older.manifest], entry.manifest)}")
        if options.name:
            lines += _dependencies(newest)
    if len(listed) < len(slots):
        lines.append(f"and {plural(len(slots) - len(listed), 'helper')} of the compiler's own")
    print(*map(printable, lines), sep="\n")


def _dependencies(entry: Entry) -> list[str]:
    """A line for each input. Numba's flags and settings, which run to a hundred, are only counted."""
    from jitscope.buildcache.manifest import UNNAMED

    lines = []
    for label, (content, text) in entry.manifest.items():
        if not label.startswith(("flag ", "numba.config.")):  # the options that the user gave are inputs of their own
            value = text if text and label != UNNAMED else content[:12]
            lines.append(f"    {label} = {value}")
    hidden = len(entry.manifest) - len(lines)
    if hidden:
        lines.append(f"    and {hidden} of Numba's flags and settings")
    return lines


def verify(store: Store, options: argparse.Namespace) -> int:
    """check every entry's checksum; with a program, run it, build each hit afresh and compare"""
    from jitscope.buildcache.store import remove

    damaged = list(store.damaged())
    for path in damaged:
        remove(path)
    print(f"Checksums: {sum(map(len, _slots(store))):,} good, {len(damaged):,} damaged and removed", file=sys.stderr)
    if not options.program:
        print(
            "To build the entries afresh and compare, name the program: jitscope cache verify SCRIPT", file=sys.stderr
        )
        return 1 if damaged else 0
    with tempfile.TemporaryDirectory(prefix="jitscope-") as logs:
        capture = run.record(run.command_of(options), os.path.join(logs, "verify.db"), cache=True, verify=True)
    problems = [each for each in capture.warnings if each.id.startswith("cache-") or each.id == "hook-failed"]
    ours = [build for build in capture.builds if build._ours and not build._uncompiled]
    # A verified build is a miss all the same if the driver's own cache missed.
    outcomes = Counter("hit" if "verified against" in (build.cause or "") else build.cache for build in ours)
    different = sum(each.id == "cache-mismatch" for each in problems)
    for problem in problems:
        print(printable(problem.message), file=sys.stderr)
    others = plural(outcomes.total() - outcomes["hit"] - different, "other build")
    print(f"Rebuilt: {outcomes['hit']:,} the same, {different:,} different; {others} had no entry", file=sys.stderr)
    own_status = 1 if damaged or problems else 0
    return process.end_like(capture.exit_status or own_status)


def prune(store: Store, _: argparse.Namespace) -> None:
    """remove the least recently used entries, down to JITSCOPE_CACHE_SIZE"""
    from jitscope.buildcache import folder

    _shrink(store, folder.size_limit())


def clear(store: Store, _: argparse.Namespace) -> None:
    """remove every entry, and nothing else"""
    _shrink(store, 0)


def _shrink(store: Store, limit: int) -> None:
    count, freed = store.prune(limit)
    left = sum(entry.size for variants in _slots(store) for entry in variants)
    if left > limit:
        raise JitscopeError(f"Cannot remove entries from {store.root}. Check its permissions.")
    print(f"Removed {count:,} {'entry' if count == 1 else 'entries'} ({size(freed)}); {size(left)} left.")
