"""Checkpoints and their blobs."""

import io
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any, NamedTuple

from samplestore._arrow import PIECE_SIZE, Bytes, byte_pieces
from samplestore._background import Outcome
from samplestore._errors import InvalidError
from samplestore._server import Handle

Blob = bytes | bytearray | memoryview | IO[bytes]

_ZIP_END, _ZIP_END_SIZE = b"PK\5\6", 22


class SetAside(NamedTuple):
    """What a resume or rollback took out of the run state, and no earlier checkpoint had."""

    checkpoint: int
    """The id of the automatic checkpoint that keeps it. Roll back to that to have it again."""
    samples: dict[str, int]
    """How many samples each changed reservoir had been offered since."""
    steps: dict[str, int]
    """The step that each moved loader had reached."""


class Checkpoint:
    """A kept run state, with the caller's step and blobs."""

    def __init__(self, handle: Handle, about: dict[str, Any]) -> None:
        self._handle = handle
        self.id: int = about["id"]
        self.step: int = about["step"]
        self.name: str = about.get("name", "")
        self.origin: str = about["origin"]
        """The call that made it: checkpoint, rollback, amend, automatic or salvaged."""
        self.abandoned: bool = about.get("abandoned", False)
        """Whether the run has rolled back to before it."""
        self.time = datetime.fromisoformat(about["time"])
        aside = about.get("set_aside")
        self.set_aside = SetAside(**{"samples": {}, "steps": {}, **aside}) if aside else None
        """What the resume or rollback that returned this has undone, if anything."""

    def __repr__(self) -> str:
        return f"<samplestore.Checkpoint {self.id} at step {self.step}>"

    @property
    def blobs(self) -> dict[str, int]:
        """The size of each blob, by name."""
        return {name: blob["size"] for name, blob in (self._handle.call("blobs") or {}).items()}

    def blob(self, name: str) -> bytes:
        """Returns a blob, or raises NotFoundError."""
        whole = io.BytesIO()
        self.copy_blob(name, whole)
        return whole.getvalue()

    def copy_blob(self, name: str, file: IO[bytes]) -> None:
        """Writes a blob to a file, in bounded memory."""
        for piece in self._pieces(name):
            file.write(piece.data)

    def _pieces(self, name: str) -> Iterator[Bytes]:
        for _, piece in self._handle.parts("blob", name=name):
            yield piece.data


class PendingCheckpoint:
    """A checkpoint that has its run state, and may still be writing its blobs."""

    def __init__(self, outcome: Outcome, store: Handle) -> None:
        self._outcome, self._store = outcome, store
        self._made: Checkpoint | None = None

    def done(self) -> bool:
        """Reports whether result would return at once."""
        return self._outcome.has_ended()

    def result(self) -> Checkpoint:
        """Waits until the checkpoint is durable, or raises its failure."""
        about = self._outcome.result()
        self._made = self._made or Checkpoint(self._store.adopt(about["handle"]), about)
        return self._made


def reference(checkpoint: Checkpoint | int | str) -> str:
    return str(checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint)


def frozen_pieces(name: str, blob: Blob) -> Iterator[Any]:
    """Is blob_pieces, but of the blob as it is now."""
    pieces = blob_pieces(name, blob)
    return pieces if isinstance(blob, bytes) else iter([bytes(piece) for piece in pieces])


def blob_pieces(name: str, blob: Blob) -> Iterator[Any]:
    if isinstance(blob, io.BytesIO) and blob.tell():
        blob = blob.getbuffer()[: _written_size(blob)]
    if isinstance(blob, bytes | bytearray | memoryview):
        return byte_pieces(blob)
    if not hasattr(blob, "read") or isinstance(blob, io.TextIOBase):
        raise InvalidError(f"blob {name!r} must be bytes or a binary file, and not a {type(blob).__name__}")
    if _was_written(blob):
        size = _written_size(blob)
        blob.seek(0)
        return iter(lambda: blob.read(min(PIECE_SIZE, size - blob.tell())), b"")
    return iter(lambda: blob.read(PIECE_SIZE), b"")


def _was_written(file: IO[bytes]) -> bool:
    """The position of such a file is where the last write ended, and not where the blob starts."""
    return hasattr(file, "writable") and file.writable() and file.seekable() and file.tell() > 0


def _written_size(file: IO[bytes]) -> int:
    """Returns the size of a file, without the remains of a longer archive that torch.save has written over.

    Zip archives are read from their ends, so those remains would pass for the model.
    """
    position = file.tell()
    file.seek(max(0, position - _ZIP_END_SIZE))
    ends_archive = file.read(_ZIP_END_SIZE).startswith(_ZIP_END)
    size = position if ends_archive else file.seek(0, io.SEEK_END)
    file.seek(position)
    return size
