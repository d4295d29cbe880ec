"""Finds out whether `jitscope run` is itself one rank of a job, without importing MPI."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from jitscope.recorder.environment import RANK_VARIABLES

_MAX_ANCESTORS = 8


class Place(NamedTuple):
    job: str  # the same on all ranks
    rank: int
    ranks: int


def place() -> Place:
    for names in RANK_VARIABLES.items():
        rank, ranks = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and ranks.isdecimal():
            if int(ranks) > max(int(rank), 1):
                return Place(f"{crc32(os.fsencode(f'{_job(names[0])}:{ranks}')):08x}", int(rank), int(ranks))
            break
    return alone()


def alone() -> Place:
    return Place(secrets.token_hex(4), 0, 1)


def _job(rank_variable: str) -> str:
    """Open MPI and MPICH may start a Slurm step for each host, so their own names come first."""
    step = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
    if rank_variable.startswith("OMPI"):
        return os.environ.get("PMIX_NAMESPACE") or os.environ.get("OMPI_MCA_ess_base_jobid", "")  # noqa: SIM112
    return _hydra_port() or step


def _hydra_port() -> str | None:
    """MPICH's launcher puts no job name in the environment, but each host's proxy is told where to report."""
    pid = os.getppid()
    with contextlib.suppress(OSError, ValueError):
        for _ in range(_MAX_ANCESTORS):
            if found := re.search(rb"--control-port\0([^\0]+)", Path(f"/proc/{pid}/cmdline").read_bytes()):
                return found[1].decode(errors="replace")
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None
