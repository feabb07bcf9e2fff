"""Training data, replay buffers and checkpoints in one file, with exact resume.

Start with `samplestore.open`. The work is done by a child process, `storectl serve`.
"""

from samplestore import orders
from samplestore._array import Array, ArrayStats
from samplestore._batch import Batch, Sequence
from samplestore._checkpoint import Checkpoint, PendingCheckpoint, SetAside
from samplestore._copies import Transfer, pull, verify
from samplestore._errors import (
    ChangedError,
    ClosedError,
    ConflictError,
    CorruptError,
    Error,
    ExistsError,
    InUseError,
    InvalidError,
    LockedError,
    MismatchError,
    NotFoundError,
    ReadOnlyError,
    ServerError,
    VersionError,
)
from samplestore._loader import Loader
from samplestore._position import Position
from samplestore._reservoir import Reservoir, ReservoirStats
from samplestore._schema import Schema
from samplestore._sources import Dataset, DatasetStats, Mixture, Source, Subset, mix
from samplestore._store import Object, Store, open  # noqa: A004
from samplestore._writer import DatasetWriter

__version__ = "0.1.0"

__all__ = [
    "Array",
    "ArrayStats",
    "Batch",
    "ChangedError",
    "Checkpoint",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "Dataset",
    "DatasetStats",
    "DatasetWriter",
    "Error",
    "ExistsError",
    "InUseError",
    "InvalidError",
    "Loader",
    "LockedError",
    "MismatchError",
    "Mixture",
    "NotFoundError",
    "Object",
    "PendingCheckpoint",
    "Position",
    "ReadOnlyError",
    "Reservoir",
    "ReservoirStats",
    "Schema",
    "Sequence",
    "ServerError",
    "SetAside",
    "Source",
    "Store",
    "Subset",
    "Transfer",
    "VersionError",
    "mix",
    "open",
    "orders",
    "pull",
    "verify",
]

for _class in filter(callable, map(globals().get, __all__)):
    _class.__module__ = __name__  # as tracebacks and help() show it
