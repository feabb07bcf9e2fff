"""Writing datasets."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._errors import ClosedError, InvalidError
from samplestore._schema import ANY_LENGTH, Schema, encode, encode_block, is_block
from samplestore._server import Handle
from samplestore._sources import Key, spell, spelt_column

MAX_WAITING = 16384


class DatasetWriter:
    """Adds sequences to a dataset, all of them or none, in bounded memory. It is for one thread of one process.

    As a context manager it commits at the end of the block, and aborts on an exception. Sequences are
    sent in groups, so the store's refusal of one may be raised by a later call. That aborts the writer.
    """

    def __init__(self, handle: Handle, schema: Schema) -> None:
        self._handle, self.schema = handle, schema
        self._ended, self._process = "", os.getpid()
        self._waiting: list[tuple[bytes, str, str, int]] = []
        self._waiting_size = 0
        self._count = 0

    def __enter__(self) -> DatasetWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.abort()
        elif self._ended not in ("committed", "aborted"):
            self.commit()

    def append(
        self, data: Any, *, key: Key | None = None, label: Key | None = None, samples: int | None = None
    ) -> None:
        """Adds a sequence. Its key is by default its row number, and its samples 1 or a list's length."""
        self._check_open()
        try:
            content = encode(self.schema, data)
            if samples is None:
                samples = len(data) if self.schema.shape == ANY_LENGTH else 1
            key, label = spell(key, "a key"), spell(label, "a label")
        except InvalidError as error:
            raise InvalidError(f"sequence {self._count}: {error}") from None
        self._waiting.append((content, key, label, samples))
        self._count += 1
        self._waiting_size += len(content) + len(key)
        if len(self._waiting) >= MAX_WAITING or self._waiting_size >= _arrow.PIECE_SIZE:
            self._all_or_nothing(self._send_waiting)

    def extend(
        self,
        data: Iterable[Any],
        *,
        keys: Iterable[Key] | None = None,
        labels: Iterable[Key | None] | None = None,
        samples: Iterable[int] | None = None,
    ) -> None:
        """Adds a sequence for each element of data, or each row of an array. An error aborts the writer."""
        self._all_or_nothing(self._extend, data, {"keys": keys, "labels": labels, "samples": samples})

    def commit(self) -> None:
        """Makes the sequences visible and durable. A duplicate key raises ExistsError, and adds nothing."""
        self._all_or_nothing(self._send_waiting)
        self._all_or_nothing(self._handle.call, "commit")
        self._ended = "committed"

    def abort(self) -> None:
        """Drops the sequences. After commit, or in another process, it does nothing."""
        if not self._ended and os.getpid() == self._process:
            self._ended = "aborted"
            self._handle.call("abort")

    def _check_open(self) -> None:
        if self._ended:
            raise ClosedError(f"the writer was {self._ended}")
        if os.getpid() != self._process:
            raise InvalidError("only the process that made a writer can use it; let workers return their sequences")

    def _all_or_nothing(self, work: Any, *args: Any) -> None:
        self._check_open()
        try:
            work(*args)
        except BaseException:
            try:
                self.abort()
            finally:
                self._ended = "aborted by an earlier error"
            raise

    def _extend(self, data: Any, given: dict[str, Any]) -> None:
        check_many(data)
        beside = {name: _Beside(name, values) for name, values in given.items() if values is not None}
        self._send_waiting()
        size = self.schema._row_size
        if size is not None and is_block(data):
            count = min(max(1, _arrow.PIECE_SIZE // max(size, 1)), MAX_WAITING * (1 if beside else 32))
            for start in range(0, len(data), count):
                rows = encode_block(self.schema, data[start : start + count])
                send_rows(self._handle, "append", rows, _columns(**{n: b.take(len(rows)) for n, b in beside.items()}))
                self._count += len(rows)
        else:
            for piece in pieces(self._encode_all(data)):
                columns = {name: values.take(len(piece)) for name, values in beside.items()}
                if "samples" not in columns and self.schema.dtype is not None and self.schema.shape == ANY_LENGTH:
                    columns["samples"] = _arrow.sizes_of(piece) // self.schema.dtype.itemsize
                send_sequences(self._handle, "append", piece, _columns(**columns))
        for values in beside.values():
            values.check_ended()

    def _encode_all(self, data: Iterable[Any]) -> Iterator[bytes]:
        for value in data:
            try:
                content = encode(self.schema, value)
            except InvalidError as error:
                raise InvalidError(f"sequence {self._count}: {error}") from None
            self._count += 1
            yield content

    def _send_waiting(self) -> None:
        if self._waiting:
            data, keys, labels, samples = map(list, zip(*self._waiting, strict=True))
            self._waiting, self._waiting_size = [], 0
            columns = _columns(keys if any(keys) else None, labels if any(labels) else None, samples)
            send_sequences(self._handle, "append", data, columns)


class _Beside:
    """The keys, labels or sample counts that go with some data."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        if isinstance(values, str | bytes):
            raise InvalidError(f"{name} must have an element for each sequence")
        self._name = name
        self._rest: Any = _arrow.unmasked(values) if hasattr(values, "shape") else iter(values)

    def _take(self, count: int) -> Any:
        if not isinstance(self._rest, np.ndarray):
            return list(itertools.islice(self._rest, count))
        first, self._rest = self._rest[:count], self._rest[count:]
        return first

    def take(self, count: int) -> Any:
        values = self._take(count)
        if len(values) < count:
            raise InvalidError(f"there are fewer {self._name} than sequences")
        return values

    def check_ended(self) -> None:
        if len(self._take(1)):
            raise InvalidError(f"there are more {self._name} than sequences")


def _columns(keys: Any = None, labels: Any = None, samples: Any = None) -> dict[str, Any]:
    columns = {}
    if keys is not None:
        columns["key"] = spelt_column(keys, "a key")
    if labels is not None:
        columns["label"] = spelt_column(labels, "a label")
    if samples is not None:
        columns["samples"] = _arrow.integer_column(_arrow.integers(samples, "samples"))
    return columns


def pieces(sequences: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Groups sequences into what is sent at a time."""
    piece, size = [], 0
    for sequence in sequences:
        piece.append(sequence)
        size += len(sequence)
        if size >= _arrow.PIECE_SIZE or len(piece) == MAX_WAITING:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def send_rows(to: Handle, op: str, rows: npt.NDArray[Any], columns: dict[str, Any]) -> None:
    body = _arrow.Body(_arrow.bytes_of(rows), _arrow.record_of(columns))
    to.send(op, body, count=len(rows), width=rows.nbytes // len(rows))


def send_sequences(to: Handle, op: str, sequences: list[bytes], columns: dict[str, Any]) -> None:
    body, width = sequences_body(sequences, columns)
    to.send(op, body, count=len(sequences), width=width)


def sequences_body(sequences: list[bytes], columns: dict[str, Any]) -> tuple[_arrow.Body, int]:
    """Also returns the size of each, or -1 if the body lists them."""
    width = len(sequences[0])
    if len(sequences) > 1:
        width, columns = -1, {**columns, "size": _arrow.integer_column(_arrow.sizes_of(sequences))}
    return _arrow.Body(b"".join(sequences), _arrow.record_of(columns)), width


def check_many(data: Any) -> None:
    """Refuses one value where many are due, if iterating over it would give its characters or keys."""
    if isinstance(data, str | bytes | bytearray | dict) or hasattr(data, "columns"):
        raise InvalidError(f"the data must be an array, or an iterable of sequences, and not a {type(data).__name__}")
