"""Spares DaCe work that cannot change the SDFG. A whole model is simplified after each edit, and no entry helps there.

Each shortcut rests on what DaCe does inside, so they are taken only with the release whose source has been read.
"""

from __future__ import annotations

import graphlib
from _thread import _local
from typing import TYPE_CHECKING, Any

import dace
from dace.transformation.interstate.loop_lifting import LoopLifting

from jitscope.buildcache.interception import intercept

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

_RELEASE = "2.0.0b2"


class _Inlining(_local):
    regions: list[Any] | None = None  # the numbered list of the SDFG that this thread is inlining


_inlining = _Inlining()


def install(hooks: Hooks) -> None:
    if dace.__version__ != _RELEASE:
        return
    for name in ("InlineSDFGs", "InlineControlFlowRegions"):
        intercept(hooks, f"dace.transformation.passes.fusion_inline:{name}.apply_pass", _inline)
    intercept(hooks, "dace.sdfg.state:AbstractControlFlowRegion.reset_cfg_list", _number_regions)
    intercept(hooks, "dace.sdfg.sdfg:SDFG.apply_transformations_repeated", _apply_repeatedly)


def _inline(original: Any, inlining_pass: Any, /, sdfg: Any, *args: Any, **kwargs: Any) -> Any:
    """Number the regions of the whole SDFG once after the pass, and not again for each one that it moves.

    These passes make no region, and use a number only to find its region again, for which the old numbers serve.
    """
    if not _is_numbered(sdfg):
        return original(inlining_pass, sdfg, *args, **kwargs)
    outer, _inlining.regions = _inlining.regions, sdfg.cfg_list
    try:
        return original(inlining_pass, sdfg, *args, **kwargs)
    finally:
        _inlining.regions = outer
        sdfg.reset_cfg_list()


def _is_numbered(sdfg: Any) -> bool:
    """Whether the numbers are up to date, so that numbering again after a pass that did nothing changes nothing."""
    regions = list(sdfg.all_control_flow_regions(recursive=True))
    return regions == sdfg.cfg_list and all(region.cfg_list is sdfg.cfg_list for region in regions)


def _number_regions(original: Any, region: Any, /) -> Any:
    is_put_off = _inlining.regions is not None and region.cfg_list is _inlining.regions
    return region.cfg_list if is_put_off else original(region)


def _apply_repeatedly(original: Any, sdfg: Any, /, xforms: Any, *args: Any, **options: Any) -> Any:
    """Do not match the eight shapes of a loop against control flow that has no cycle."""
    only_lifts_loops = xforms == [LoopLifting] and not args and options == {"validate": False, "validate_all": False}
    if only_lifts_loops and not _has_cycle(sdfg):
        return 0
    return original(sdfg, xforms, *args, **options)


def _has_cycle(sdfg: Any) -> bool:
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for region in sdfg.all_control_flow_regions(recursive=True):
        for edge in region.edges():
            order.add(id(edge.dst), id(edge.src))
    try:
        order.prepare()
    except graphlib.CycleError:
        return True
    return False
