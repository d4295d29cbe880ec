"""GT4Py's cartesian stencils."""
