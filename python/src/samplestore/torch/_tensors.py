"""Tensors as a blob in the safetensors format, written and read a piece at a time.

The library of that name builds the whole file in memory, or needs a path.
"""

import json
import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from samplestore._arrow import PIECE_SIZE, Bytes
from samplestore.torch import _staging
from samplestore.torch._tree import dtype_named, name_of

_TYPES = {
    "float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16", "complex64": "C64",
    "int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8", "bool": "BOOL",
    "uint64": "U64", "uint32": "U32", "uint16": "U16", "uint8": "U8",
    "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2",
    "float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2fnuz": "F8_E5M2FNUZ",
}  # fmt: skip
_HEADER_SIZE = struct.Struct("<Q")
_ALIGNMENT = 64
_HUGE_PAGES_FROM = 4 << 20


class Entry(NamedTuple):
    """Describes a tensor, whose values are stored in C order. The entries of a blob are in the order of their data."""

    name: str
    dtype: str
    shape: list[int]
    dim_order: list[int]
    """The axes as they lay in memory, outermost first, since fused optimisers need those of their parameters."""

    @property
    def size(self) -> int:
        return int(math.prod(self.shape) * dtype_named(self.dtype).itemsize)


def entries_of(tensors: dict[str, Any]) -> list[Entry]:
    """Wide types come first, which aligns all. Small tensors come together, since only they may change."""
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, -tensors[name].nbytes))
    return [Entry(n, name_of(tensors[n].dtype), list(tensors[n].shape), list(tensors[n].dim_order())) for n in names]


def header_of(entries: list[Entry]) -> bytes:
    """It depends on no value, so the data of a tensor stays where it was. A type that the format lacks is bytes."""
    fields: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    start = 0
    for entry in entries:
        dtype, shape = (_TYPES[entry.dtype], entry.shape) if entry.dtype in _TYPES else ("U8", [entry.size])
        fields[entry.name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, start + entry.size]}
        start += entry.size
    text = json.dumps(fields, separators=(",", ":")).encode()
    text += b" " * (-(_HEADER_SIZE.size + len(text)) % _ALIGNMENT)
    return _HEADER_SIZE.pack(len(text)) + text


def pieces_of(entries: list[Entry], tensors: dict[str, Any]) -> Iterator[Any]:
    """Yields the blob, mostly as views of the tensors. A piece is valid until the next."""
    gathered = bytearray(header_of(entries))
    for entry in entries:
        for piece in _pieces_of_tensor(tensors[entry.name]):
            if len(piece) >= PIECE_SIZE // 16:
                yield from (gathered, piece) if gathered else (piece,)
                gathered = bytearray()
                continue
            gathered += piece.data  # a trip to the server costs more than this copy
            if len(gathered) >= PIECE_SIZE:
                yield gathered
                gathered = bytearray()
    if gathered:
        yield gathered


def _pieces_of_tensor(tensor: Any) -> Iterator[Bytes]:
    """What must be copied, from a device or into C order, is copied a piece at a time."""
    if tensor.is_contiguous():
        tensor = tensor.view(-1)
    if tensor.nbytes <= PIECE_SIZE:
        yield _bytes_of(tensor.cpu().resolve_conj().resolve_neg().contiguous())
    elif len(tensor) == 1:
        yield from _pieces_of_tensor(tensor[0])
    else:
        for rows in tensor.split(max(1, PIECE_SIZE * len(tensor) // tensor.nbytes)):
            yield from _pieces_of_tensor(rows)


def _bytes_of(tensor: Any) -> Bytes:
    """Returns a view of a contiguous tensor."""
    if not tensor.numel():
        return np.empty(0, np.uint8)
    view: Bytes = tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()
    return view


def snapshot(entries: list[Entry], tensors: dict[str, Any]) -> Iterator[Any]:
    """Is pieces_of, but copies the tensors before it returns."""
    header = header_of(entries)
    memory = _staging.take(len(header) + sum(entry.size for entry in entries))
    memory[: len(header)] = header
    rest = torch.frombuffer(memory, dtype=torch.uint8)[len(header) :]
    for entry in filter(lambda entry: entry.size, entries):
        tensor = tensors[entry.name]
        rest[: entry.size].view(tensor.dtype).view(entry.shape).copy_(tensor)
        rest = rest[entry.size :]
    return _staging.drain(memory)


def read(entries: list[Entry], size: int, pieces: Iterable[Bytes]) -> dict[str, Any]:
    """Returns new tensors with the contents of a blob of this size, or raises ValueError if the entries are not its."""
    if any(extent < 0 for entry in entries for extent in entry.shape):
        raise ValueError("a shape is negative")
    header = header_of(entries)
    if size != len(header) + sum(entry.size for entry in entries):
        raise ValueError(f"the blob has {size} bytes, which is not the size of its tensors")
    found = np.empty(len(header), np.uint8)
    tensors = {entry.name: _allocate(entry) for entry in entries}
    _scatter(pieces, [found, *map(_bytes_of, tensors.values())])
    if found.tobytes() != header:
        raise ValueError("the blob holds other tensors")
    return {entry.name: _laid_out(tensors.pop(entry.name), entry.dim_order) for entry in entries}


def _allocate(entry: Entry) -> Any:
    """NumPy asks for huge pages, which fill several times faster."""
    dtype = dtype_named(entry.dtype)
    if entry.size < _HUGE_PAGES_FROM:
        return torch.empty(entry.shape, dtype=dtype, device="cpu")
    return torch.from_numpy(np.empty(entry.size, np.uint8)).view(dtype).view(entry.shape).detach()


def _scatter(pieces: Iterable[Bytes], targets: list[Bytes]) -> None:
    waiting = iter(targets)
    target = next(waiting)
    for piece in pieces:
        while len(piece):
            while not len(target):
                target = next(waiting)
            count = min(len(piece), len(target))
            target[:count] = piece[:count]
            target, piece = target[count:], piece[count:]


def _laid_out(tensor: Any, dim_order: list[int]) -> Any:
    if dim_order == sorted(dim_order):
        return tensor
    return torch.empty_permuted(tensor.shape, dim_order, dtype=tensor.dtype, device="cpu").copy_(tensor)
