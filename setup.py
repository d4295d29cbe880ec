"""Declares the C extension. It is optional: without a compiler, its pure-Python twin is used."""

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
        )
    ]
)
