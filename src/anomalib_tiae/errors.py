"""The error that users can do something about."""


class InputError(ValueError):
    """A file or setting cannot be used. The message names the cause, and the command line prints only that."""
