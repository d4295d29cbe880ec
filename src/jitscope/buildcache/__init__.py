"""The build cache. It knows no framework.

`attempt.py` is the protocol that each build goes through, and `request.py` is what a framework supplies to it. Behind
them are the `store` and its `leases`. The `walker` helps a framework to make a `manifest`.
"""
