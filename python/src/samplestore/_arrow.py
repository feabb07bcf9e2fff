"""Between NumPy and the Arrow record batches that the server reads and writes."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from samplestore._errors import InvalidError

Bytes = npt.NDArray[np.uint8]
T = TypeVar("T", bound=np.generic)

PIECE_SIZE = 4 << 20
"""About how many bytes go to the server at a time."""


def serialize(batch: Any) -> Any:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def record_body(columns: dict[str, Any]) -> Any:
    return serialize(pa.RecordBatch.from_arrays(list(columns.values()), list(columns)))


def number_column(values: npt.NDArray[Any]) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def fixed_column(values: npt.NDArray[Any]) -> Any:
    """Returns a column with the bytes of each row of an array."""
    flat = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    if not len(flat):
        return binary_column([b""] * len(values))
    return pa.Array.from_buffers(pa.binary(len(flat) // len(values)), len(values), [None, pa.py_buffer(flat)])


def binary_column(values: list[bytes], kind: Any = None) -> Any:
    ends = np.zeros(len(values) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, values), np.int64, len(values)), out=ends[1:])
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(kind or pa.large_binary(), len(values), buffers)


def text_column(values: list[str]) -> Any:
    return binary_column([value.encode(errors="surrogatepass") for value in values], pa.large_string())


def numbers_body(values: npt.NDArray[Any]) -> Any:
    return record_body({"value": number_column(values)})


def number_pieces(values: npt.NDArray[Any], dtype: npt.DTypeLike) -> Iterator[Any]:
    for start in range(0, len(values), PIECE_SIZE // 8):
        yield numbers_body(np.asarray(values[start : start + PIECE_SIZE // 8], dtype))


def unmasked(values: Any) -> npt.NDArray[Any]:
    """Is numpy.asarray, which would pass off what lies under a mask as data."""
    if isinstance(values, np.ma.MaskedArray) and np.ascontiguousarray(values.mask).view(bool).any():
        raise InvalidError("some values are masked; say what stands for them with filled()")
    return np.asarray(values)


def integers(values: npt.ArrayLike, what: str) -> npt.NDArray[np.int64]:
    """Refuses fractions and masks, which a cast would turn into other numbers."""
    array = unmasked(values)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise InvalidError(f"{what} must be a list of integers, and not {array.dtype} of shape {array.shape}")
    signed = array.astype(np.int64, copy=False)
    if array.dtype.kind == "u" and (signed < 0).any():
        raise InvalidError(f"{what} cannot be as large as {array.max()}")
    return signed


class Record:
    """A record batch, whose buffers can be had as writable views of the body that it came in."""

    __slots__ = ("_address", "_body", "batch")

    def __init__(self, body: Bytes) -> None:
        buffer = pa.py_buffer(body)
        self._body, self._address = body, buffer.address
        self.batch = pa.ipc.open_stream(buffer).read_next_batch()

    def buffer(self, column: Any, place: int = -1) -> Bytes:
        buffer = column.buffers()[place]
        if buffer is None or not buffer.size:
            return self._body[:0]
        start = buffer.address - self._address
        return self._body[start : start + buffer.size]

    def numbers(self, name: str, dtype: type[T]) -> npt.NDArray[T]:
        return self.buffer(self.batch.column(name)).view(dtype)[: self.batch.num_rows]
