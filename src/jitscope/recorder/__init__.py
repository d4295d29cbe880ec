"""What runs inside the profiled process.

These modules load before the program's first line. They import only built-in modules at the top level: anything
more would slow start-up, and could hide a module of the program's that has the same name.
"""
