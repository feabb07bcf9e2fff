"""Checkpoints and their blobs."""

import io
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

from samplestore._arrow import PIECE_SIZE
from samplestore._errors import InvalidError
from samplestore._server import Handle

Blob = bytes | bytearray | memoryview | IO[bytes]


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
        for _, piece in self._handle.parts("blob", name=name):
            file.write(piece.data.data)


def reference(checkpoint: Checkpoint | int | str) -> str:
    return str(checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint)


def blob_pieces(name: str, blob: Blob) -> Iterator[Any]:
    if isinstance(blob, io.BytesIO) and blob.tell() == len(blob.getbuffer()):
        blob = blob.getbuffer()  # as torch.save leaves it
    if isinstance(blob, bytes | bytearray | memoryview):
        whole = memoryview(blob).cast("B")
        return (whole[start : start + PIECE_SIZE] for start in range(0, len(whole), PIECE_SIZE))
    if not hasattr(blob, "read") or isinstance(blob, io.TextIOBase):
        raise InvalidError(f"blob {name!r} must be bytes or a binary file, and not a {type(blob).__name__}")
    return iter(lambda: blob.read(PIECE_SIZE), b"")
