"""gt4py.next: programs and field operators, which share no code with the cartesian stencils."""

FRAMEWORK = "gt4py.next"
