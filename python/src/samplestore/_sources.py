"""What a loader reads: datasets, subsets and mixtures."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._batch import Batch, Labels, Sequence, only_batch, only_sequence
from samplestore._errors import InvalidError, NotFoundError
from samplestore._schema import schema_from_json
from samplestore._server import Handle, Reply

Key = str | int
"""A key or a label. An integer stands for its decimal spelling."""


def spell(value: Any, what: str) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if hasattr(value, "__index__"):
        return str(value.__index__())
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:  # as numpy.loadtxt gives
        return str(int(value))
    raise InvalidError(f"{what} must be a string or an integer, and not {value!r}")


def spell_all(values: Any, what: str) -> list[str]:
    if isinstance(values, str):
        raise InvalidError(f"give a list, and not {what} by itself: [{values!r}]")
    return [spell(value, what) for value in (values.tolist() if hasattr(values, "tolist") else values)]


def spell_classes(classes: Iterable[Key] | None) -> list[str] | None:
    if isinstance(classes, set | frozenset | Mapping):
        raise InvalidError(f"classes must list the labels by id, and cannot be a {type(classes).__name__}")
    return None if classes is None else spell_all(classes, "a class")


def spelt_column(values: Any, what: str) -> Any:
    """Returns a column of keys or labels. The server spells integers."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and np.can_cast(values.dtype, np.int64):
        return _arrow.integer_column(_arrow.unmasked(values).astype(np.int64))
    if isinstance(values, list):
        with contextlib.suppress(TypeError):
            return _arrow.text_column(values)
    return _arrow.text_column(spell_all(values, what))


class Source:
    """Numbered sequences that a loader can read."""

    def __init__(self, handle: Handle, about: dict[str, Any]) -> None:
        self._handle = handle
        self._length: int = about["length"]
        self._labels: Labels | None = None
        self.schema = schema_from_json(about["schema"])

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<samplestore.{type(self).__name__} of {len(self)} sequences>"

    def __iter__(self) -> Iterator[Sequence]:
        """Yields the sequences in row order."""
        start, count = 0, 1
        while start < len(self):
            reply = self._read("read_indexes", np.arange(start, min(start + count, len(self))))
            yield from self._batch(reply)
            start += count
            count = min(2 * count, max(1, count * _arrow.PIECE_SIZE // sum(map(len, reply.body))), 4096)

    @property
    def classes(self) -> list[str]:
        """The labels, some of which may have no sequence here. A label's place is its class id."""
        return cast(list[str], self._label_table().names)[:-1]

    def at(self, row: int) -> Sequence:
        """Returns the sequence of a row."""
        return only_sequence(self._handle.send("at", row=row), self.schema)

    def read_indexes(self, indexes: npt.ArrayLike) -> Batch:
        """Returns the sequences at these indexes, which count from 0 as those of `at` do."""
        return self._batch(self._read("read_indexes", indexes))

    def _read(self, operation: str, rows: npt.ArrayLike) -> Reply:
        return self._handle.send(operation, _arrow.integers_body(rows, "rows"))

    def _batch(self, reply: Reply) -> Batch:
        return only_batch(reply, self.schema, self._label_table())

    def _label_table(self) -> Labels:
        if self._labels is None:
            about = self._handle.call("classes")
            ticket = (Handle(self._handle.server), about["ticket"]) if about["classes"] else None
            self._labels = Labels([*(about["classes"] or ()), ""], ticket)
        return self._labels


class _Divisible(Source):
    """It is a map-style dataset for PyTorch, whose items are those of Batch.examples."""

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not hasattr(index, "__index__"):
            raise TypeError(f"an index is an integer, and not {index!r}; get takes a key, and read_indexes a list")
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: npt.ArrayLike) -> list[dict[str, Any]]:
        wanted = _arrow.places(indexes, "indexes", len(self), lambda index: f"{self!r} has no index {index}")
        return self.read_indexes(wanted).examples

    def read_rows(self, rows: npt.ArrayLike) -> Batch:
        """Returns the sequences of these rows of the dataset, as `Batch.rows` gives them, in this order."""
        return self._batch(self._read("read_rows", rows))

    def subset(self, *, rows: npt.ArrayLike | range | None = None, labels: Iterable[Key] | None = None) -> Subset:
        """Returns the sequences that are among these rows of the dataset, and have one of these labels."""
        args: dict[str, Any] = {"labels": None if labels is None else spell_all(labels, "a label")}
        inputs = {}
        if isinstance(rows, range) and rows.step == 1:
            args["range"] = rows.start, rows.stop
        elif rows is not None:
            listed = _arrow.integers(rows, "rows")
            args["rows"], inputs["rows"] = len(listed), _arrow.number_pieces(listed, np.int64)
        return self._subset(self._handle.send("subset", _arrow.NO_BODY, inputs, **args).result)

    def split(self, fraction: float, seed: int = 0) -> tuple[Subset, Subset]:
        """Returns a training and a validation side, which gets about this fraction.

        A sequence's side depends only on its key, the fraction and the seed.
        """
        training, validation = self._handle.call("split", fraction=fraction, seed=seed)
        return self._subset(training), self._subset(validation)

    def _subset(self, about: dict[str, Any]) -> Subset:
        return Subset(self._handle.adopt(about["handle"]), about)


class DatasetStats(NamedTuple):
    sequences: int
    samples: int
    chunks: int
    classes: int
    bytes: int
    chunk_size: int


class Dataset(_Divisible):
    """The sequences that were committed when it was opened."""

    def __init__(self, handle: Handle, about: dict[str, Any], name: str) -> None:
        super().__init__(handle, about)
        self.name = name
        self.stats = DatasetStats(*map(about["stats"].get, DatasetStats._fields))

    def __repr__(self) -> str:
        return f"<samplestore.Dataset {self.name!r} of {len(self)} sequences>"

    def __contains__(self, key: Key) -> bool:
        try:
            self._handle.call("get", key=spell(key, "a key"))
        except NotFoundError:
            return False
        return True

    def get(self, key: Key) -> Sequence:
        """Returns the sequence with a key, or raises NotFoundError."""
        return only_sequence(self._handle.send("get", key=spell(key, "a key")), self.schema)

    def read_keys(self, keys: Iterable[Key]) -> Batch:
        """Returns the sequences of these keys, in this order."""
        column = spelt_column(keys, "a key")
        body = _arrow.Body(record=_arrow.record_of({"key": column}))
        return self._batch(self._handle.send("read_keys", body, count=len(column)))


class Subset(_Divisible):
    """Some of a dataset's rows, in their order. It numbers them anew, but Batch.rows are the dataset's."""


class Mixture(Source):
    """Sources interleaved by weight, each running through epochs of its own."""


def mix(*parts: tuple[Source, float]) -> Mixture:
    """Returns the mixture of (source, weight) parts, which may be in different stores."""
    if not parts:
        raise InvalidError("a mixture needs a part")
    handles = [source._handle for source, _ in parts]
    same_server(*handles)
    about = handles[0].call("mix", parts=[{"source": s._handle.number, "weight": weight} for s, weight in parts])
    return Mixture(handles[0].adopt(about["handle"], *handles), about)


def same_server(*handles: Handle) -> None:
    if len({handle.server.address for handle in handles}) > 1:
        raise InvalidError("these are not of stores that one process has open; open them again")
