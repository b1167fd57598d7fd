"""The errors that users are meant to read."""


class InputError(ValueError):
    """A setting, file or function that cannot be used. Commands print it without a traceback."""


class ExpertError(InputError):
    """An expert raised, or answered with something other than one finite number."""
