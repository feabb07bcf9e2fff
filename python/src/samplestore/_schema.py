"""How the bytes of sequences and Python's values stand for each other."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._errors import InvalidError

ANY_LENGTH = (-1,)
_BINARY = (bytes, bytearray, memoryview)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's or PyTorch's
        return value.tolist()
    raise TypeError(f"JSON has no value of type {type(value).__name__}")


to_json = json.JSONEncoder(default=_plain, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


_DECODERS: dict[str, Callable[[bytes], Any]] = {
    "text": _text,
    "lines": _text,
    "ctf": _text,
    "jsonl": json.loads,
    "csv": json.loads,  # the server sends a row as an object
}


@dataclass(frozen=True)
class Schema:
    """Says what the data of a dataset's sequences, or of a reservoir's samples, is."""

    format: str = "bytes"
    """One of bytes, text, lines, jsonl, csv, ctf, tensor and webdataset."""
    dtype: np.dtype[Any] | None = None
    """The type of a tensor's values."""
    shape: tuple[int, ...] = ()
    """The shape of one tensor. (-1,) lets each have a length of its own."""
    columns: tuple[str, ...] = ()
    """The header of a CSV file."""

    @cached_property
    def _row_size(self) -> int | None:
        """The bytes of one sequence, if all have one shape."""
        if self.dtype is None or self.shape == ANY_LENGTH:
            return None
        return self.dtype.itemsize * math.prod(self.shape)


def tensor_schema(dtype: npt.DTypeLike, shape: int | tuple[int, ...]) -> Schema:
    values = np.dtype(dtype).newbyteorder("<")
    extents = tuple(int(n) for n in np.atleast_1d(shape)) + values.shape
    if values.hasobject or not values.itemsize:
        raise InvalidError(f"values of type {values} have no fixed size, so they cannot be stored as tensors")
    if extents != ANY_LENGTH and any(n < 0 for n in extents):
        raise InvalidError(f"shape {extents} is not allowed: give (-1,) for lists of any length, or every extent")
    return Schema("tensor", values.base, extents)


def infer_schema(data: Any, first: Any) -> Schema:
    """Returns the schema for some data, given its first element."""
    if isinstance(first, _BINARY):
        return Schema("bytes")
    if isinstance(first, str):
        return Schema("text")
    if isinstance(first, dict):
        return Schema("jsonl")
    try:
        first = np.asarray(first)
    except ValueError:
        raise InvalidError("the first element is not one array of numbers; give labels and keys apart") from None
    if first.ndim == 1 and not is_block(data):
        return tensor_schema(first.dtype if first.size else np.int64, ANY_LENGTH)
    return tensor_schema(first.dtype, first.shape)


def is_block(data: Any) -> bool:
    """Reports whether data is one array of numbers, whose rows are the sequences."""
    return hasattr(data, "shape") and getattr(getattr(data, "dtype", None), "kind", "f") not in "OSUT"


def schema_from_json(saved: dict[str, Any]) -> Schema:
    if saved.get("dtype"):
        return tensor_schema(saved["dtype"], tuple(saved.get("shape", ())))
    return Schema(saved.get("format", "bytes"), columns=tuple(saved.get("columns", ())))


def schema_to_json(schema: Schema) -> dict[str, Any]:
    if schema.dtype is None:
        if schema.format not in ("bytes", "text", "jsonl"):
            raise InvalidError(f"format {schema.format!r} cannot be written; use bytes, text or jsonl, or give a dtype")
        return {"format": schema.format}
    if schema.dtype.kind not in "biufc" or schema.dtype.char in "gG":
        raise InvalidError(f"a dataset holds bool, integer, float or complex values, and not {schema.dtype}")
    return {"format": "tensor", "dtype": schema.dtype.name, "shape": schema.shape}


def _cast(data: Any, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """Rounds floats, but refuses any other change of value."""
    if type(data) is np.ndarray and data.dtype == dtype:
        return data
    try:
        if dtype.names and getattr(data, "dtype", None) != dtype:
            return _cast_records(data, dtype, dtype.names)
        values = _arrow.unmasked(data)
        if values.dtype == dtype:
            return values
        if values.dtype.names or values.dtype.kind not in "biufcV" + dtype.kind:
            raise ValueError(f"they are of type {values.dtype}")
        with np.errstate(over="raise", invalid="raise"):
            cast = values.astype(dtype, casting="same_kind" if dtype.kind in "fc" else "unsafe")
            # An integer is compared as one, since a comparison with a float would round it too.
            kept = cast.real.astype(values.dtype) if dtype.kind in "fc" and values.dtype.kind in "iu" else cast
        if kept.dtype.kind not in "fc" and not np.array_equal(kept, values):
            raise ValueError(f"{values[kept != values].flat[0]} does not fit")
    except (ValueError, TypeError, ArithmeticError) as error:
        raise InvalidError(f"the values cannot be stored as {dtype}: {error}") from None
    return cast


def _cast_records(data: Any, dtype: np.dtype[Any], names: tuple[str, ...]) -> npt.NDArray[Any]:
    """Casts field by field, since NumPy would cut fractions and text, and repeat a value to fill a field."""
    fields = {name: _cast(_field(data, names, name), dtype[name].base) for name in names}
    first = fields[names[0]]
    records = np.zeros(first.shape[: max(0, first.ndim - dtype[0].ndim)], dtype)
    for name, field in fields.items():
        if field.shape != records[name].shape:
            raise ValueError(f"field {name!r} has shape {field.shape}, and not {records[name].shape}")
        records[name] = field
    return records


def _field(data: Any, names: tuple[str, ...], name: str) -> Any:
    if isinstance(data, list):
        return [_field(record, names, name) for record in data]
    if isinstance(data, tuple) and len(data) == len(names):
        return data[names.index(name)]
    if getattr(getattr(data, "dtype", None), "names", None) == names:
        return data[name]
    raise ValueError(f"each must be a tuple or a record of the fields {', '.join(names)}")


def encode_block(schema: Schema, data: Any) -> npt.NDArray[Any]:
    """Returns the rows of an array as they are stored, if they have the schema's shape."""
    assert schema.dtype is not None
    values = _cast(data, schema.dtype)
    fits = values.ndim == 2 if schema.shape == ANY_LENGTH else values.shape[1:] == schema.shape
    if not fits or not values.ndim:
        raise InvalidError(f"the data has shape {values.shape}, and not that of rows of shape {schema.shape}")
    return values


def encode(schema: Schema, value: Any) -> bytes:
    """Returns the bytes of one sequence."""
    if schema.dtype is not None:
        values = _cast(value, schema.dtype)
        if values.ndim != 1 if schema.shape == ANY_LENGTH else values.shape != schema.shape:
            raise InvalidError(f"the data has shape {values.shape}, and not {schema.shape}")
        return values.tobytes()
    if schema.format == "bytes" and isinstance(value, _BINARY):
        return bytes(value)
    try:
        if schema.format == "jsonl":
            return to_json(value).encode()
        if isinstance(value, str) and (schema.format == "text" or (schema.format == "lines" and "\n" not in value)):
            return value.encode()
    except (ValueError, TypeError) as error:
        raise InvalidError(f"the data cannot be stored as {schema.format}: {error}") from None
    raise InvalidError(f"this {type(value).__name__} cannot be stored in the format {schema.format}")


def decode(schema: Schema, data: _arrow.Bytes, ends: list[int]) -> list[Any]:
    """Returns the value of each sequence, for data that has no one shape. ends starts with the first's start."""
    if schema.dtype is not None:
        values, width = data[ends[0] : ends[-1]].view(schema.dtype), schema.dtype.itemsize
        places = [(end - ends[0]) // width for end in ends]
        return list(map(values.__getitem__, map(slice, places, places[1:], strict=False)))
    whole = data[ends[0] : ends[-1]].tobytes()
    places = [end - ends[0] for end in ends]
    pieces = map(whole.__getitem__, map(slice, places, places[1:], strict=False))
    decoder = _DECODERS.get(schema.format)
    return list(map(decoder, pieces) if decoder else pieces)
