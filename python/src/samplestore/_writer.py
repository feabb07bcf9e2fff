"""Writing datasets."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from samplestore import _arrow
from samplestore._errors import ClosedError, InvalidError
from samplestore._schema import ANY_LENGTH, Schema, encode, encode_block, is_block, row_size
from samplestore._server import Handle
from samplestore._sources import Key, spell, spell_all

MAX_WAITING = 16384
_END = object()


class DatasetWriter:
    """Adds sequences to a dataset, all of them or none, in bounded memory. It is for one thread.

    As a context manager it commits at the end of the block, and aborts on an exception. Sequences are
    sent in groups, so the store's refusal of one may be raised by a later call. That aborts the writer.
    """

    def __init__(self, handle: Handle, schema: Schema) -> None:
        self._handle, self.schema = handle, schema
        self._ended = ""
        self._waiting: list[tuple[bytes, str, str, int]] = []
        self._waiting_size = 0
        self._count = 0

    def __enter__(self) -> "DatasetWriter":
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
            self._waiting.append((content, spell(key, "a key"), spell(label, "a label"), samples))
        except InvalidError as error:
            raise InvalidError(f"sequence {self._count}: {error}") from None
        self._count += 1
        self._waiting_size += len(content)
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
        """Drops the sequences. After commit it does nothing."""
        if not self._ended:
            self._ended = "aborted"
            self._handle.call("abort")

    def _check_open(self) -> None:
        if self._ended:
            raise ClosedError(f"the writer was {self._ended}")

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
        for name, values in given.items():
            if isinstance(values, str | bytes):
                raise InvalidError(f"{name} must have an element for each sequence")
        beside = {name: _elements(values) for name, values in given.items() if values is not None}

        def take(name: str, count: int) -> list[Any]:
            values = list(itertools.islice(beside[name], count))
            if len(values) < count:
                raise InvalidError(f"there are fewer {name} than sequences")
            return values

        size = row_size(self.schema)
        if size is not None and is_block(data):
            self._send_waiting()
            count = min(max(1, _arrow.PIECE_SIZE // max(size, 1)), 4 * MAX_WAITING)
            for start in range(0, len(data), count):
                column = encode_block(self.schema, data[start : start + count])
                self._send(column, **{name: take(name, len(column)) for name in beside})
                self._count += len(column)
        else:
            for value in data:
                one = {name: take(name, 1)[0] for name in beside}
                self.append(value, key=one.get("keys"), label=one.get("labels"), samples=one.get("samples"))
        for name, rest in beside.items():
            if next(rest, _END) is not _END:
                raise InvalidError(f"there are more {name} than sequences")

    def _send_waiting(self) -> None:
        if self._waiting:
            data, keys, labels, samples = map(list, zip(*self._waiting, strict=True))
            self._waiting, self._waiting_size = [], 0
            self._send(
                _arrow.binary_column(data),
                keys if any(keys) else None,
                labels if any(labels) else None,
                samples,
            )

    def _send(self, data: Any, keys: Any = None, labels: Any = None, samples: Any = None) -> None:
        columns = {"data": data}
        if keys is not None:
            columns["key"] = _arrow.text_column(spell_all(keys, "a key"))
        if labels is not None:
            columns["label"] = _arrow.text_column(spell_all(labels, "a label"))
        if samples is not None:
            columns["samples"] = _arrow.number_column(_arrow.integers(samples, "samples"))
        self._handle.send("append", _arrow.record_body(columns))


def check_many(data: Any) -> None:
    """Refuses one value where many are due, if iterating over it would give its characters or keys."""
    if isinstance(data, str | bytes | bytearray | dict) or hasattr(data, "columns"):
        raise InvalidError(f"the data must be an array, or an iterable of sequences, and not a {type(data).__name__}")


def _elements(values: Iterable[Any]) -> Iterator[Any]:
    """Iterates, which over an array is far faster a stretch at a time."""
    if not hasattr(values, "shape"):
        return iter(values)
    array = _arrow.unmasked(values)
    stretches = (array[start : start + MAX_WAITING].tolist() for start in range(0, len(array), MAX_WAITING))
    return itertools.chain.from_iterable(stretches)
