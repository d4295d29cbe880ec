"""On two libraries from PyPI: do the builds add up to the program's own clock, and how much is `other`?"""

from harness import run, show

if __name__ == "__main__":
    for library in ("stumpy", "pynndescent"):
        own, _ = run("first_call.py", library)
        show(f"{library}: first call minus second, by its own clock", [own["clock_s"]], unit=" s")
        show("  builds' distance from that, as a share", [abs(own["builds_s"] / own["clock_s"] - 1)], 0.05)
        show("  `other`, as a share of builds", [own["other_s"] / own["builds_s"]], 0.05)
