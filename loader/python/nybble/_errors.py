"""What nybble raises."""


class Error(Exception):
    """Its text says where, why and what to try. Each attribute is None where it does not apply."""

    def __init__(
        self,
        message: str,
        file: str | None = None,
        record: int | None = None,
        field: str | None = None,
        help: str | None = None,
    ) -> None:
        super().__init__(message)
        self.file = file
        # From 1.
        self.record = record
        self.field = field
        self.help = help


class OptionError(Error, ValueError):
    """An option is unknown, or contradicts another or the copybook."""


class CopybookError(Error, ValueError):
    """The copybook is not valid."""


class DataError(Error, ValueError):
    """A record does not match its layout, or a file its control totals."""


class FileError(Error, OSError):
    """A file or object cannot be read or written, or changed while it was read."""


for _class in (Error, OptionError, CopybookError, DataError, FileError):
    _class.__module__ = "nybble"
