"""Uses numbagg as an analysis would: many reductions and windows, each a build of its own, in two precisions."""

import numbagg
import numpy as np

REDUCTIONS = ("nansum", "nanmean", "nanstd", "nanvar", "nanmin", "nanmax", "nancount", "anynan", "allnan")
WINDOWS = ("move_mean", "move_sum", "move_std", "move_var")
DECAYS = ("move_exp_nanmean", "move_exp_nansum", "move_exp_nanvar", "move_exp_nanstd")
GROUPS = ("group_nansum", "group_nanmean", "group_nanmax", "group_nanstd")

labels = np.arange(1000) % 7
for precision in (np.float32, np.float64):
    data = np.random.default_rng(0).random((8, 1000), precision)
    for name in REDUCTIONS:
        getattr(numbagg, name)(data, axis=1)
    for name in WINDOWS:
        getattr(numbagg, name)(data, window=5)
    for name in DECAYS:
        getattr(numbagg, name)(data, alpha=0.5)
    for name in GROUPS:
        getattr(numbagg, name)(data, labels, axis=1)
