"""Importing this loads Numba's extensions. Recordings hold its name, among the modules that a recipe needs."""

from numba.core import entrypoints

entrypoints.init_all()
