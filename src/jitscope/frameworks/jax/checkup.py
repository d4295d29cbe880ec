"""The test of JAX that `jitscope doctor` runs."""

import jax


def devices() -> list[str]:
    return [f"{device.device_kind} ({device.platform}:{device.id})" for device in jax.devices()]


def run_kernel() -> None:
    jax.jit(lambda x: x + 1)(1).block_until_ready()
