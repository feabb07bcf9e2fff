"""Batches, as views of the records that the server sends."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._errors import InvalidError
from samplestore._schema import Schema, decode, row_size

Labels = list[str] | Mapping[int, str]
"""The label of each class id, and "" at -1."""

Step = list[int]
"""What the server says of a batch: length, step, epoch, padding, total, and the next epoch and offset."""


@dataclass(frozen=True, eq=False)
class Sequence:
    """One record of a dataset."""

    key: str
    data: Any
    label: str
    """Empty for none."""
    samples: int


class Block(_arrow.Record):
    """The sequences of one reply, which may be those of several batches."""

    __slots__ = ("labels", "schema", "tensors")

    def __init__(self, body: _arrow.Bytes, schema: Schema, labels: Labels) -> None:
        super().__init__(body)
        self.schema, self.labels = schema, labels
        self.tensors: npt.NDArray[Any] | None = None
        size = row_size(schema)
        if size is not None and schema.dtype is not None:
            column = self.batch.column(0)
            data, count = self.buffer(column), len(column)
            if getattr(column.type, "byte_width", None) != size if len(data) else count * size:
                raise InvalidError(f"a sequence is not of the {size} bytes that its schema says")
            self.tensors = np.ndarray((count, *schema.shape), schema.dtype, data)

    def keys(self, start: int, stop: int) -> list[str]:
        """The server leaves out a key that is its row number."""
        column = self.batch.column("key")
        stored: list[str] = column[start:stop].to_pylist() if len(self.buffer(column)) else [""] * (stop - start)
        if all(stored):
            return stored
        rows = self.numbers("row", np.int64)[start:stop].tolist()
        return [key or f"{row}" for key, row in zip(stored, rows, strict=True)]

    def values(self, start: int, stop: int) -> list[Any]:
        if self.schema.format == "webdataset":
            return [dict(members) for members in self.batch.column("members")[start:stop].to_pylist()]
        column = self.batch.column(0)
        if column.type.num_buffers == 2:
            ends = np.arange(start, stop + 1) * column.type.byte_width
        else:
            ends = self.buffer(column, 1).view(np.int64)[start : stop + 1]
        return decode(self.schema, self.buffer(column), ends.tolist()) if start < stop else []


class Batch:
    """Checked copies of some sequences. It stays valid as long as it is held, and its arrays are writable.

    Each attribute is made when it is first asked for.
    """

    __slots__ = ("_block", "_data", "_keys", "_labels", "_start", "_step", "_stop")

    def __init__(self, block: Block, start: int, step: Step) -> None:
        self._block, self._start, self._stop, self._step = block, start, start + step[0], step
        self._data: Any = None
        self._keys: list[str] | None = None
        self._labels: list[str] | None = None

    def __len__(self) -> int:
        return self._step[0]

    def __iter__(self) -> Iterator[Sequence]:
        return map(Sequence, self.keys, self.data, self.labels, self.samples.tolist())

    def __repr__(self) -> str:
        return f"<samplestore.Batch of {len(self)}, step {self.step}, epoch {self.epoch}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the other batches of the block, and the labels that only they have."""
        block = self._block
        body = np.frombuffer(_arrow.serialize(block.batch[self._start : self._stop]), np.uint8)
        labels = {class_id: block.labels[class_id] for class_id in set(self.class_ids.tolist())}
        changeable = None if block.tensors is not None else self._data
        return _unpickle, (body, block.schema, labels, self._step, changeable)

    @property
    def data(self) -> Any:
        """One array with a row for each sequence if they are tensors of one shape, and otherwise a list."""
        if self._data is None:
            tensors = self._block.tensors
            if tensors is None:
                self._data = self._block.values(self._start, self._stop)
            else:
                self._data = tensors[self._start : self._stop]
        return self._data

    @property
    def keys(self) -> list[str]:
        if self._keys is None:
            self._keys = self._block.keys(self._start, self._stop)
        return self._keys

    @property
    def labels(self) -> list[str]:
        """The label of each sequence, "" for none."""
        if self._labels is None:
            self._labels = list(map(self._block.labels.__getitem__, self.class_ids.tolist()))
        return self._labels

    @property
    def int_labels(self) -> npt.NDArray[np.int64]:
        """The labels as the integers that they spell."""
        try:
            return np.fromiter(map(int, self.labels), np.int64, len(self))
        except (ValueError, OverflowError) as error:
            raise InvalidError(f"a label is not an integer ({error}); class_ids numbers any labels") from None

    @property
    def class_ids(self) -> npt.NDArray[np.int64]:
        """The place of each label in the source's classes, -1 for none."""
        return self._column("class", np.int32)

    @property
    def rows(self) -> npt.NDArray[np.int64]:
        """The row of each sequence in its dataset, or its slot in a reservoir."""
        return self._column("row", np.int64)

    @property
    def samples(self) -> npt.NDArray[np.int64]:
        """The sample count of each sequence, such as its tokens."""
        return self._column("samples", np.int64)

    @property
    def parts(self) -> npt.NDArray[np.int64]:
        """Which part of a mixture each sequence is from."""
        return self._column("part", np.int32)

    def _column(self, name: str, dtype: type[np.integer[Any]]) -> npt.NDArray[np.int64]:
        return self._block.numbers(name, dtype)[self._start : self._stop].astype(np.int64)

    @property
    def step(self) -> int:
        """The place of a loader's batch in its stream, from 0 over all epochs."""
        return self._step[1]

    @property
    def epoch(self) -> int:
        return self._step[2]

    @property
    def padding(self) -> int:
        """How many sequences at the end are repeats, there only to fill the batch."""
        return self._step[3]

    @property
    def total(self) -> int:
        """How many sequences the step has on all ranks together, without padding."""
        return self._step[4]

    @property
    def ends_epoch(self) -> bool:
        return self._step[5] != self._step[2]


def _unpickle(body: _arrow.Bytes, schema: Schema, labels: Labels, step: Step, data: Any) -> Batch:
    batch = Batch(Block(np.require(body, requirements="W"), schema, labels), 0, step)
    batch._data = data
    return batch


def only_batch(body: _arrow.Bytes, schema: Schema, labels: Labels) -> Batch:
    """Returns the batch of a reply that is no loader's."""
    block = Block(body, schema, labels)
    count = block.batch.num_rows
    return Batch(block, 0, [count, 0, 0, 0, count, 0, 0])
