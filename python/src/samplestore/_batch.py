"""Batches, as views of the records that the server sends."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._errors import ClosedError, InvalidError, ServerError
from samplestore._examples import add_labels, as_examples
from samplestore._schema import Schema, decode
from samplestore._server import Handle, Reply

Step = list[int]
"""What the server says of a batch: length, step, epoch, padding, total, and the next epoch and offset."""


class Sequence(NamedTuple):
    """One record of a dataset."""

    key: str
    data: Any
    label: str
    """Empty for none."""
    samples: int


Ticket = tuple[Handle, int]
"""The server, and its name for a source's class ids."""


class Labels:
    """The label of each class id, and "" at -1."""

    def __init__(self, names: list[str] | Mapping[int, str], ticket: Ticket | None = None) -> None:
        self.names = names
        self.ticket = ticket
        """None once the server has let the ids be used."""

    def only(self, class_ids: set[int]) -> Labels:
        """Returns a table that is cheap to pickle, and says the same of these classes."""
        some = Labels({class_id: self.names[class_id] for class_id in class_ids}, self.ticket)
        some.exist, some.are_integers = self.exist, self.are_integers
        return some

    @cached_property
    def exist(self) -> bool:
        return len(self.names) > 1

    @cached_property
    def are_integers(self) -> bool:
        """Reports whether most are. A stray one must not number a dataset otherwise than its related one."""
        assert isinstance(self.names, list)
        return 2 * sum(name.removeprefix("-").isdecimal() for name in self.names) > len(self.names) - 1

    def use_ids(self) -> None:
        """Raises MismatchError if the program also uses other ids for these labels."""
        if self.ticket:
            server, number = self.ticket
            with contextlib.suppress(ClosedError, ServerError):  # a batch outlives its store
                server.call("use_class_ids", ticket=number)
            self.ticket = None

    @cached_property
    def integers(self) -> npt.NDArray[np.int64] | None:
        """What the labels spell, if they are a source's and all are integers."""
        if not isinstance(self.names, list):
            return None
        try:
            return np.fromiter(map(int, self.names), np.int64, len(self.names) - 1)
        except ValueError, OverflowError:
            return None


NO_LABELS = Labels([""])


class Block:
    """The sequences of one reply, which may be those of several batches."""

    def __init__(self, layout: dict[str, Any], body: _arrow.Body, schema: Schema, labels: Labels) -> None:
        self.body, self.schema, self.labels = body, schema, labels
        self.count: int = layout["count"]
        self.width: int = layout["width"]
        """The size of each sequence, or -1 if they differ."""
        self.tensors: npt.NDArray[Any] | None = None
        if schema._row_size is not None:
            if self.count and self.width != schema._row_size:
                raise InvalidError(f"a sequence is not of the {schema._row_size} bytes that its schema says")
            self.tensors = np.ndarray((self.count, *schema.shape), schema.dtype, body.data)

    @cached_property
    def record(self) -> _arrow.Record:
        return _arrow.Record(self.body.record)

    @cached_property
    def _ends(self) -> npt.NDArray[np.int64]:
        return _arrow.ends_of(self.record.numbers("size"))

    def ends(self, start: int, stop: int) -> list[int]:
        """Returns where in the data the first of these sequences starts, and each ends."""
        if self.width >= 0:
            return [i * self.width for i in range(start, stop + 1)]
        ends: list[int] = self._ends[start : stop + 1].tolist()
        return ends

    def keys(self, start: int, stop: int) -> list[str]:
        """The server leaves out a key that is its row number."""
        column = self.record.columns.get("key")
        stored: list[str] = [] if column is None else column[start:stop].to_pylist()
        if stored and all(stored):
            return stored
        rows = [f"{row}" for row in self.record.numbers("row")[start:stop].tolist()]
        return [key or row for key, row in zip(stored, rows, strict=True)] if stored else rows

    def values(self, start: int, stop: int) -> list[Any]:
        if self.schema.format == "webdataset":
            return [dict(members) for members in self.record.columns["members"][start:stop].to_pylist()]
        return decode(self.schema, self.body.data, self.ends(start, stop))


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
        return map(Sequence, self.keys, self.data, self.labels, self.samples.tolist(), strict=True)

    def __repr__(self) -> str:
        return f"<samplestore.Batch of {len(self)}, step {self.step}, epoch {self.epoch}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the other batches of the block, and the labels that only they have."""
        block, start, stop = self._block, self._start, self._stop
        ends = block.ends(start, stop)
        body = block.body.data[ends[0] : ends[-1]], bytes(_arrow.serialize(block.record.batch[start:stop]))
        labels = block.labels.only(set(self._class_ids.tolist()))
        changeable = None if block.tensors is not None else self._data
        return _unpickle, (block.width, *body, block.schema, labels, self._step, changeable)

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
    def examples(self) -> list[dict[str, Any]]:
        """A dict for each sequence, as the collators of PyTorch and Hugging Face take them.

        A record that is a dict gives its own fields. Any other is under "text", "input_ids" or "data".
        "label" is the integer that a label spells if most of the source's do, and otherwise its class id.
        """
        examples = as_examples(self._block.schema, self.data)
        if self._block.labels.exist:
            add_labels(examples, self.labels, self._label_numbers().tolist())
        return examples

    def _label_numbers(self) -> npt.NDArray[np.int64]:
        if not self._block.labels.are_integers:
            return self.class_ids
        try:
            return np.array([int(label or -1) for label in self.labels], np.int64)
        except (ValueError, OverflowError) as error:
            raise InvalidError(
                f"most labels are integers, but one is not ({error}); leave it out with subset(labels=...)"
            ) from None

    def pin_memory(self) -> Batch:
        """Returns a batch whose arrays are in PyTorch's page-locked memory. A DataLoader's pin_memory calls it."""
        import torch

        if self._block.schema.dtype is None:
            return self
        rebuild, (width, data, *rest, _) = self.__reduce__()
        pinned: Batch = rebuild(width, torch.from_numpy(data).pin_memory().numpy(), *rest, None)
        return pinned

    @property
    def keys(self) -> list[str]:
        if self._keys is None:
            self._keys = self._block.keys(self._start, self._stop)
        return self._keys

    @property
    def labels(self) -> list[str]:
        """The label of each sequence, "" for none."""
        if self._labels is None:
            self._labels = list(map(self._block.labels.names.__getitem__, self._class_ids.tolist()))
        return self._labels

    @property
    def int_labels(self) -> npt.NDArray[np.int64]:
        """The labels as the integers that they spell."""
        table, classes = self._block.labels.integers, self._class_ids
        if table is not None and classes.min(initial=0) >= 0:
            return table.take(classes)
        try:
            return np.fromiter(map(int, self.labels), np.int64, len(self))
        except (ValueError, OverflowError) as error:
            raise InvalidError(f"a label is not an integer ({error}); class_ids numbers any labels") from None

    @property
    def class_ids(self) -> npt.NDArray[np.int64]:
        """The place of each label in the source's classes, -1 for none.

        It raises MismatchError if the program has read other ids for these labels from a related dataset.
        """
        self._block.labels.use_ids()
        return self._class_ids

    @property
    def _class_ids(self) -> npt.NDArray[np.int64]:
        return self._column("class", -1)

    @property
    def rows(self) -> npt.NDArray[np.int64]:
        """The row of each sequence in its dataset, or its slot in a reservoir."""
        return self._column("row", 0)

    @property
    def samples(self) -> npt.NDArray[np.int64]:
        """The sample count of each sequence, such as its tokens."""
        return self._column("samples", 1)

    @property
    def parts(self) -> npt.NDArray[np.int64]:
        """Which part of a mixture each sequence is from."""
        return self._column("part", 0)

    def _column(self, name: str, usual: int) -> npt.NDArray[np.int64]:
        return self._block.record.numbers(name, usual)[self._start : self._stop].astype(np.int64)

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


def _unpickle(
    width: int, data: _arrow.Bytes, record: bytes, schema: Schema, labels: Labels, step: Step, values: Any
) -> Batch:
    body = _arrow.Body(np.require(data, requirements="W"), record)
    batch = Batch(Block({"count": step[0], "width": width}, body, schema, labels), 0, step)
    batch._data = values
    return batch


def only_batch(reply: Reply, schema: Schema, labels: Labels) -> Batch:
    """Returns the batch of a reply that is no loader's."""
    block = Block(*reply, schema, labels)
    return Batch(block, 0, [block.count, 0, 0, 0, block.count, 0, 0])


def only_sequence(reply: Reply, schema: Schema) -> Sequence:
    block, about = Block(*reply, schema, NO_LABELS), reply.result
    data = block.values(0, 1)[0] if block.tensors is None else block.tensors[0]
    return Sequence(about["key"], data, about["label"], about["samples"])
