"""The public functions, which `jitscope/__init__.py` hands on."""
