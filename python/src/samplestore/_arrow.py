"""Between NumPy and the bodies that the server reads and writes: plain data, and an Arrow record batch beside it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from samplestore._errors import InvalidError

Bytes = npt.NDArray[np.uint8]

PIECE_SIZE = 4 << 20
"""About how many bytes go to the server at a time."""


class Body(NamedTuple):
    """Two flat buffers of bytes. The server's are NumPy arrays."""

    data: Any = b""
    record: Any = b""


NO_BODY = Body()


def serialize(batch: Any) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue()).cast("B")


def record_of(columns: dict[str, Any]) -> Any:
    return serialize(pa.RecordBatch.from_arrays(list(columns.values()), list(columns))) if columns else b""


def bytes_of(values: npt.NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def integer_column(values: npt.NDArray[np.int64]) -> Any:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(bytes_of(values))])


def sizes_of(values: list[Any]) -> npt.NDArray[np.int64]:
    return np.fromiter(map(len, values), np.int64, len(values))


def ends_of(sizes: npt.NDArray[np.int64]) -> npt.NDArray[np.int64]:
    """Returns 0, and then where each ends."""
    ends = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=ends[1:])
    return ends


def text_column(values: list[str]) -> Any:
    """Raises TypeError if a value is not a string."""
    joined = "".join(values)
    sizes = sizes_of(values if joined.isascii() else [value.encode(errors="surrogatepass") for value in values])
    buffers = [None, pa.py_buffer(ends_of(sizes)), pa.py_buffer(joined.encode(errors="surrogatepass"))]
    return pa.Array.from_buffers(pa.large_string(), len(values), buffers)


def byte_pieces(data: Any) -> Iterator[memoryview]:
    whole = memoryview(data).cast("B")
    return (whole[start : start + PIECE_SIZE] for start in range(0, len(whole), PIECE_SIZE))


def number_pieces(values: npt.NDArray[Any], dtype: npt.DTypeLike) -> Iterator[Bytes]:
    for start in range(0, len(values), PIECE_SIZE // 8):
        yield bytes_of(np.asarray(values[start : start + PIECE_SIZE // 8], dtype))


def unmasked(values: Any) -> npt.NDArray[Any]:
    """Is numpy.asarray, which would pass off what lies under a mask as data."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "filled") and np.ascontiguousarray(values.mask).view(bool).any():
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


def places(values: npt.ArrayLike, what: str, length: int, missing: Callable[[int], str]) -> npt.NDArray[np.int64]:
    """Counts negative indexes from the end. One that is outside raises IndexError, with the message of missing."""
    indexes = integers(values, what)
    outside = indexes[(indexes >= length) | (indexes < -length)]
    if len(outside):
        raise IndexError(missing(outside[0]))
    return indexes % max(length, 1)


def integers_body(values: npt.ArrayLike, what: str) -> Body:
    return Body(bytes_of(integers(values, what)))


class Record:
    """The columns of a record batch."""

    def __init__(self, stream: Bytes) -> None:
        self.batch = pa.ipc.open_stream(pa.py_buffer(stream)).read_next_batch()
        self.columns = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        self._numbers: dict[str, npt.NDArray[Any]] = {}

    def numbers(self, name: str, usual: int = 0) -> npt.NDArray[Any]:
        """Returns a column of integers, which must not be changed. The server leaves out one that is all usual."""
        if name not in self._numbers:
            column, count = self.columns.get(name), self.batch.num_rows
            if column is None or not count:
                self._numbers[name] = np.full(count, usual)
            else:
                self._numbers[name] = np.frombuffer(column.buffers()[1], f"i{column.type.byte_width}", count)
        return self._numbers[name]
