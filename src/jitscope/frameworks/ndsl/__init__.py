"""NDSL's orchestration, on top of DaCe."""
