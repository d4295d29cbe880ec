"""The one exception for failures that the user can fix."""


class JitscopeError(Exception):
    """Something is wrong with the input. The message names the cause and the fix."""
