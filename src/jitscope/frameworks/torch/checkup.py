"""The test of torch.compile that `jitscope doctor` runs."""

import torch


def devices() -> list[str]:
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return ["CPU", *gpus]


def run_kernel() -> None:
    # A matrix product needs no C++ compiler, whose first use takes half a minute.
    source = "lambda x: x @ x"
    # Dynamo skips the functions of this package, so this one is made under another file's name.
    square = eval(compile(source, "checkup.py", "eval"), {})
    torch.compile(square)(torch.ones(2, 2))
