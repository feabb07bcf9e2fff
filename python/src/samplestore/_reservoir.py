"""Reservoirs."""

import ast
from collections.abc import Iterable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy.typing as npt
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from samplestore import _arrow
from samplestore._batch import NO_LABELS, Batch, only_batch
from samplestore._schema import ANY_LENGTH, Schema, encode, encode_block, is_block, tensor_schema
from samplestore._server import Handle
from samplestore._writer import check_many, send_sequences, sequences_body

# Lists of these types have the codec that Go calls codec.Numbers.
_NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
_NUMPY = "numpy "
_MAX_ADD_BODY = 64 << 20
"""A larger batch goes in pieces, since a connection keeps the memory of its largest body."""


def codec_of(schema: Schema) -> str:
    """Names the codec of tensors, as in "numpy ('<f4', (3, 4))", with the type as a .npy file spells it."""
    assert schema.dtype is not None
    if schema.shape == ANY_LENGTH and schema.dtype.name in _NUMBERS:
        return schema.dtype.name
    return _NUMPY + repr((dtype_to_descr(schema.dtype), schema.shape))


def schema_of(codec: str) -> Schema:
    """The samples of any codec that is not known here are their stored bytes."""
    if codec in _NUMBERS:
        return tensor_schema(codec, ANY_LENGTH)
    if codec.startswith(_NUMPY):
        description, shape = ast.literal_eval(codec.removeprefix(_NUMPY))
        return tensor_schema(descr_to_dtype(description), shape)
    return Schema()


class ReservoirStats(NamedTuple):
    capacity: int
    held: int
    seen: int
    draws: int
    policy: str
    codec: str
    seed: int
    stream: int


class Reservoir:
    """A bounded sample of a stream, which may be larger than memory. It is part of the run state."""

    def __init__(self, handle: Handle, name: str, schema: Schema) -> None:
        self._handle, self.name, self.schema = handle, name, schema

    def __repr__(self) -> str:
        return f"<samplestore.Reservoir {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"a pickle or a copy of reservoir {self.name!r} would hold none of its samples. store.checkpoint saves "
            "them. multiprocessing passes a reservoir as it is; give other processes reservoir.shared()"
        )

    def shared(self) -> Reservoir:
        """Returns a handle to the same reservoir that can be pickled, for another process on this machine."""
        return _Shared(self._handle, self.name, self.schema)

    def __len__(self) -> int:
        """Returns the number of samples held. Their slots are numbered from 0."""
        return self.stats.held

    @property
    def seen(self) -> int:
        """The number of samples offered so far."""
        return self.stats.seen

    @property
    def stats(self) -> ReservoirStats:
        return ReservoirStats(*map(self._handle.call("reservoir_stats").get, ReservoirStats._fields))

    def add(self, sample: Any) -> None:
        """Offers one sample. Each call is a round trip to the server, so add_batch is far faster."""
        send_sequences(self._handle, "add", [encode(self.schema, sample)], {})

    def add_batch(self, samples: Iterable[Any]) -> None:
        """Offers the rows of an array, or the elements of a list, in order and as one.

        No other add falls between them, a checkpoint has all or none, and after an error none was offered.
        """
        check_many(samples)
        has_fields = self.schema.dtype is not None and self.schema.dtype.names
        tuples = has_fields and isinstance(samples, list) and samples and isinstance(samples[0], tuple)
        if self.schema._row_size is not None and (tuples or is_block(samples)):
            rows = encode_block(self.schema, samples)
            self._send(_arrow.Body(_arrow.bytes_of(rows)), len(rows), self.schema._row_size)
        elif encoded := [encode(self.schema, sample) for sample in samples]:
            body, width = sequences_body(encoded, {})
            self._send(body, len(encoded), width)

    def _send(self, body: _arrow.Body, count: int, width: int) -> None:
        if len(body.data) <= _MAX_ADD_BODY:
            self._handle.send("add", body, count=count, width=width)
        else:
            inputs = {"samples": _arrow.byte_pieces(body.data)}
            self._handle.send("add", body._replace(data=b""), inputs, count=count, width=width, streamed=len(body.data))

    def sample(self, count: int) -> Batch:
        """Draws uniformly with replacement. A resumed run draws the same. If empty, it raises NotFoundError."""
        return only_batch(self._handle.send("read_random", count=count), self.schema, NO_LABELS)

    def read_slots(self, slots: npt.ArrayLike) -> Batch:
        """Returns the samples in these slots."""
        return only_batch(self._handle.send("read_slots", _arrow.integers_body(slots, "slots")), self.schema, NO_LABELS)

    def resize(self, capacity: int) -> None:
        """Changes the capacity. Growing is refused once a sample was dropped, as the result would be biased."""
        self._handle.call("resize", count=capacity)


class _Shared(Reservoir):
    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._handle, self.name, self.schema)


ForkingPickler.register(Reservoir, lambda reservoir: reservoir.shared().__reduce__())
