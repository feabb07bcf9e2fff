"""Stored arrays of integers."""

from typing import Any, NamedTuple, overload

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._errors import InvalidError
from samplestore._server import Handle, Reply


class ArrayStats(NamedTuple):
    length: int
    stored_bytes: int
    form: str
    min: int | None
    max: int | None
    bins: int | None


class Array:
    """An immutable, compressed array of integers. Index it as a NumPy array, or give it to numpy.asarray."""

    def __init__(self, handle: Handle, name: str, about: Reply) -> None:
        self._handle, self.name = handle, name
        self.stats = ArrayStats(*map(about.result["stats"].get, ArrayStats._fields))
        self.dtype: np.dtype[Any] = np.dtype(np.uint64 if about.result["unsigned"] else np.int64)
        """int64, unless a value is beyond it."""
        edges = about.body.data.view(np.float64)
        self.edges = edges if len(edges) else None
        """The upper bound of each bin, if the array was binned."""

    def __repr__(self) -> str:
        return f"<samplestore.Array {self.name!r} of {len(self)} values>"

    def __len__(self) -> int:
        return self.stats.length

    def __iter__(self) -> Any:
        for _, body in self._handle.parts("read_array", **{"from": 0, "to": len(self)}):
            yield from self._values(body).tolist()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError("a stored array cannot be read without a copy")
        return np.asarray(self[:], dtype)

    @overload
    def __getitem__(self, rows: int) -> int: ...

    @overload
    def __getitem__(self, rows: slice | list[int] | npt.NDArray[Any]) -> npt.NDArray[Any]: ...

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            wanted = range(len(self))[rows]
            return self._read(wanted) if wanted.step == 1 else self._gather(np.arange(*rows.indices(len(self))))
        return self._gather(rows) if np.ndim(rows) else int(self._gather([rows])[0])

    def _read(self, rows: range) -> npt.NDArray[Any]:
        result = np.empty(len(rows), self.dtype)
        for first, body in self._handle.parts("read_array", **{"from": rows.start, "to": rows.stop}):
            values = self._values(body)
            result[first - rows.start :][: len(values)] = values
        return result

    def _gather(self, index: npt.ArrayLike) -> npt.NDArray[Any]:
        rows = _arrow.places(
            index, "rows", len(self), lambda row: f"array {self.name!r} has no row {row} among its {len(self)}"
        )
        body = _arrow.integers_body(rows, "rows")
        return self._values(self._handle.send("gather_array", body).body)

    def _values(self, body: _arrow.Body) -> npt.NDArray[Any]:
        return np.frombuffer(body.data, self.dtype)


def write_array(store: Handle, name: str, data: npt.ArrayLike, bins: int | None, edges: npt.ArrayLike | None) -> None:
    values = _arrow.unmasked(data)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InvalidError(f"an array is a list of numbers, and not {values.dtype} of shape {values.shape}")
    if bins is not None or edges is not None:
        kind = "float64"
    elif values.dtype.kind == "f" and len(values):
        raise InvalidError("an array holds integers; give bins or edges to store the bins of these values")
    else:
        kind = "uint64" if values.dtype.kind == "u" else "int64"
    inputs = {"values": _arrow.number_pieces(values, kind)}
    limits = np.ravel(() if edges is None else edges)
    inputs["edges"] = _arrow.number_pieces(limits, np.float64)
    store.send("write_array", _arrow.NO_BODY, inputs, name=name, type=kind, bins=bins, edges=len(limits))
