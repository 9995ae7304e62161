"""The program's kinds of error, as exceptions. Their messages are the program's."""


class Error(Exception):
    """The machine or the run has failed, as with a full disk or a loss that diverges."""

    __module__ = "residua"


class UsageError(Error, ValueError):
    """An option is unknown, has a bad value, or does not go with another."""

    __module__ = "residua"


class DataError(Error, ValueError):
    """A data set, an array, an image or a weights file cannot be used."""

    __module__ = "residua"


class ResiduaWarning(UserWarning):
    """Something that the program would print after `warning:`."""

    __module__ = "residua"


BY_EXIT_CODE = {1: Error, 2: UsageError, 3: DataError}
