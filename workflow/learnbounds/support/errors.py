"""The one exception that users are meant to see."""

EDITED = "the source code was edited during the run; run it again"


class InputError(ValueError):
    """Bad input. The message names the key, file or row at fault, and the fix."""
