"""Is one kernel faster than another?

$ python compare.py

Both change their argument. Every call gets the shuffled data back, and the two take turns in random order.
"""

import numpy as np

import jitscope


def by_sorting(data):
    data.sort(kind="stable")
    return data[len(data) // 2]


def by_selecting(data):
    data.partition(len(data) // 2)
    return data[len(data) // 2]


data = np.random.default_rng(0).random(20_001)
result = jitscope.compare(
    jitscope.Case(by_sorting, args=(data,)), jitscope.Case(by_selecting, args=(data,)), max_time_s=1
)
print(f"Selecting the median is {result.verdict}: it takes {result.ratio:.2f} times as long as sorting.")
