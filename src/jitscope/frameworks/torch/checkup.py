"""For `jitscope doctor`."""

import torch


def devices() -> list[str]:
    return ["CPU", *(torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count()))]


def run_kernel() -> None:
    # A matrix product needs no C++ compiler, whose first use takes half a minute.
    square = eval(compile("lambda x: x @ x", "checkup.py", "eval"), {})  # Dynamo skips functions of this package
    torch.compile(square)(torch.ones(2, 2))
