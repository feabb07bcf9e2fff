"""An exception for each of the store's errors."""


class Error(Exception):
    """The base of the store's errors. Raised itself for a failure of the system, such as a full disk."""


class NotFoundError(Error, KeyError):
    """A store, object, key, row, blob or checkpoint does not exist."""

    __str__ = Exception.__str__  # KeyError's would quote the message


class ExistsError(Error):
    """A name or key is taken."""


class InvalidError(Error, ValueError):
    """An argument or an input is not acceptable."""


class MismatchError(Error):
    """Saved state was made with other settings or other data."""


class InUseError(Error):
    """A checkpoint needs the object."""


class ConflictError(Error):
    """A push or pull would overwrite work that its source does not have."""


class LockedError(Error):
    """Another process, or another open in this one, holds the store."""


class ReadOnlyError(Error):
    """The store or object cannot be changed through this handle."""


class ClosedError(Error):
    """The store was closed, or the handle has ended."""


class ChangedError(Error):
    """A reader beside a writer can no longer see what was saved when it opened. Open the store again."""


class CorruptError(Error):
    """The file is damaged, or is not a store."""


class VersionError(Error):
    """A newer release wrote the store."""


class ServerError(Error):
    """The child process could not start, or has died. Open the store again, and resume."""


BY_KIND: dict[str, type[Error]] = {
    "not_found": NotFoundError,
    "exists": ExistsError,
    "invalid": InvalidError,
    "mismatch": MismatchError,
    "in_use": InUseError,
    "conflict": ConflictError,
    "locked": LockedError,
    "read_only": ReadOnlyError,
    "closed": ClosedError,
    "changed": ChangedError,
    "corrupt": CorruptError,
    "version": VersionError,
    "other": Error,
}
