"""DaCe: programs, methods and hand-built SDFGs."""
