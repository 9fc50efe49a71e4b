"""The exceptions, one for each kind of failure that the library reports."""

import os


class Error(Exception):
    """Any failure of moonfuse. The text is the library's own message."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class ArgumentError(Error, ValueError):
    """An argument or a tensor is not valid."""


class ModelError(Error, ValueError):
    """The model is malformed."""


class RuleError(Error):
    """A rule file is at fault."""


class UnsupportedError(Error):
    """The input is valid, but beyond what moonfuse can do."""


class LimitError(Error):
    """A limit on size, memory or time was passed."""


class RejectedRewriteWarning(UserWarning):
    """A rule's rewrite failed its numerical check, and was left out."""


def from_status(status: int, message: bytes) -> Error:
    in_order = [
        OutOfMemoryError,
        FileError,
        ArgumentError,
        ModelError,
        RuleError,
        UnsupportedError,
        LimitError,
    ]
    return dict(enumerate(in_order, start=1)).get(status, Error)(os.fsdecode(message))
