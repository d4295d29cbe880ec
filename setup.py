"""Declares the C parts. Without a compiler, the timer's pure-Python twin is used, and `--cuda` is unavailable."""

from glob import glob

from setuptools import Extension, setup

NATIVE = "src/jitscope/recorder/native"

setup(
    ext_modules=[
        Extension(
            "jitscope.recorder._ctimer",
            sources=sorted(glob(f"{NATIVE}/*.c")),
            depends=sorted(glob(f"{NATIVE}/*.h")),
            extra_compile_args=["-fvisibility=hidden"],
            optional=True,
        ),
        # A plain library, not a module: the CUDA driver loads it.
        Extension(
            "jitscope.frameworks.cupti._collector",
            sources=["src/jitscope/frameworks/cupti/collector.c"],
            libraries=["dl", "pthread"],
            optional=True,
        ),
    ]
)
