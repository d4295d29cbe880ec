"""For `jitscope doctor`."""

import torch


def devices() -> list[str]:
    return ["CPU", *(torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count()))]


def run_kernel() -> None:
    # A matrix product needs no C++ compiler, whose first use takes half a minute.
    torch.compile(lambda x: x @ x)(torch.ones(2, 2))
