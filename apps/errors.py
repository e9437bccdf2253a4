"""The one error that users see as a plain message."""


class UserError(ValueError):
    """A problem with the user's files or options. The command line prints it with no traceback."""
