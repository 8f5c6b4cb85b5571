"""The one exception that reaches users as a message instead of a traceback."""


class UsageError(Exception):
    """A wrong call or unusable input. The text names the file or flag and the cause; the exit status is 2."""
