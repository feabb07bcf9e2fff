"""The loaders that samplestore is compared with, each over its own files and with the settings found fastest."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data as torch_data

BATCH = 256

Epoch = Callable[[], Iterable[Any]]
"""Yields a shuffled epoch, as arrays or tensors with a row for each record."""


class Peer(NamedTuple):
    name: str
    module: str
    write: Callable[[Path, np.ndarray], None] | None
    """Makes its files in a new folder. If None, it reads the corpus's .npy file."""
    open: Callable[[Path, int], Epoch]
    """Takes those files, and a number of worker processes."""


def as_it_is(batch: Any) -> Any:
    return batch


def as_rows(records: Iterable[Any]) -> np.ndarray:
    records = list(records)
    return np.frombuffer(bytearray().join(records), np.uint8).reshape(len(records), -1)


def to_tensor(batch: np.ndarray) -> torch.Tensor:
    """A tensor leaves a worker through shared memory, and an array through a pipe."""
    return torch.from_numpy(batch) if torch_data.get_worker_info() and batch.nbytes > 1 << 18 else batch


class Reader(torch_data.Dataset):
    """Reads a batch of rows in one call."""

    def __init__(self, length: int, read: Callable[[Any], np.ndarray]) -> None:
        self.length, self.__getitems__ = length, read

    def __len__(self) -> int:
        return self.length


class Slices:
    """Batches as slices of a NumPy permutation, which cost nothing for each index. Its state is a seed and a place."""

    def __init__(self, length: int) -> None:
        self.length, self.seed, self.start = length, 0, 0
        self.resuming = False

    def __iter__(self) -> Iterator[np.ndarray]:
        if not self.resuming:
            self.seed, self.start = self.seed + 1, 0
        self.resuming = False
        order = np.random.default_rng(self.seed).permutation(self.length)
        for start in range(self.start, self.length, BATCH):
            self.start = start + BATCH
            yield order[start : self.start]

    def state_dict(self) -> dict[str, int]:
        return {"seed": self.seed, "start": self.start}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.seed, self.start, self.resuming = state["seed"], state["start"], True


def lasting(workers: int) -> dict[str, Any]:
    """Workers that outlast an epoch keep their files mapped, as our child process does."""
    return {"num_workers": workers, "persistent_workers": workers > 0, "collate_fn": to_tensor}


def sliced(reader: Reader, workers: int) -> Epoch:
    loader = torch_data.DataLoader(reader, batch_sampler=Slices(len(reader)), **lasting(workers))
    return lambda: loader


def memmap(path: Path) -> Reader:
    rows = np.asarray(np.load(path, mmap_mode="r"))
    return Reader(len(rows), lambda batch: rows.take(batch, axis=0))


def stateful_data_loader(path: Path, workers: int = 0) -> Any:
    from torchdata.stateful_dataloader import StatefulDataLoader

    reader = memmap(path)
    return StatefulDataLoader(reader, batch_sampler=Slices(len(reader)), **lasting(workers))


def open_grain(path: Path, workers: int) -> Epoch:
    """Its threads only slow it over a source in memory, as do its own worker processes, which start by spawning."""
    import grain

    rows = np.asarray(np.load(path, mmap_mode="r"))
    batches = grain.MapDataset.source(rows).shuffle(seed=7).batch(BATCH, batch_fn=np.array)
    if workers:
        loader = torch_data.DataLoader(batches, batch_size=None, **lasting(workers))
        return lambda: loader
    return lambda: batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))


def write_litdata(folder: Path, rows: np.ndarray) -> None:
    """Blocks of tokens are its fastest kind of item."""
    from litdata.streaming import Cache, TokensLoader

    cache = Cache(str(folder), chunk_bytes="64MB", item_loader=TokensLoader())
    for number, start in enumerate(range(0, len(rows), 1000)):
        cache[number] = np.array(rows[start : start + 1000]).reshape(-1)
    cache.done()
    cache.merge()
    (folder / "width").write_text(str(rows.shape[1]))


def open_litdata(folder: Path, workers: int) -> Epoch:
    import litdata

    blocks = litdata.TokensLoader(int((folder / "width").read_text()))
    dataset = litdata.StreamingDataset(str(folder), item_loader=blocks, shuffle=True)
    return lambda: torch_data.DataLoader(
        dataset, BATCH, num_workers=workers, collate_fn=lambda records: to_tensor(np.array(records))
    )


def write_mosaic(folder: Path, rows: np.ndarray) -> None:
    from streaming import MDSWriter

    with MDSWriter(out=str(folder), columns={"x": "bytes"}) as writer:
        for row in rows:
            writer.write({"x": row.tobytes()})


def open_mosaic(folder: Path, workers: int) -> Epoch:
    from streaming import StreamingDataset

    split = folder.with_name(f"{folder.name} for {workers}")  # it refuses two datasets on one folder
    split.mkdir(exist_ok=True)
    for file in folder.iterdir():
        (split / file.name).unlink(missing_ok=True)
        (split / file.name).hardlink_to(file)
    dataset = StreamingDataset(local=str(split), shuffle=True, batch_size=BATCH)
    return lambda: torch_data.DataLoader(
        dataset, BATCH, num_workers=workers, collate_fn=lambda records: to_tensor(as_rows(r["x"] for r in records))
    )


def write_datasets(folder: Path, rows: np.ndarray) -> None:
    """One large record batch is far faster to take from than the default of 1,000 rows each."""
    import pyarrow as pa

    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(pa.array(rows.reshape(-1)), rows.shape[1])})
    with pa.ipc.new_stream(str(folder / "data.arrow"), table.schema) as writer:
        writer.write_table(table)


def open_datasets(folder: Path, workers: int) -> Epoch:
    import datasets

    dataset = datasets.Dataset.from_file(str(folder / "data.arrow")).with_format("arrow")

    def read(batch: np.ndarray) -> np.ndarray:
        values = dataset[batch].column(0).combine_chunks().flatten()
        return values.to_numpy(zero_copy_only=False, writable=True).reshape(len(batch), -1)

    return sliced(Reader(len(dataset), read), workers)


def lmdb_keys(rows: np.ndarray) -> list[bytes]:
    return rows.astype(">u8").view("V8").tolist()


def write_lmdb(folder: Path, rows: np.ndarray) -> None:
    import lmdb

    with lmdb.open(str(folder), map_size=4 * rows.nbytes + (1 << 26)) as env, env.begin(write=True) as txn:
        txn.cursor().putmulti(zip(lmdb_keys(np.arange(len(rows))), map(bytes, rows), strict=True), append=True)


_environments: dict[Path, Any] = {}  # a process may open each only once


def open_lmdb(folder: Path, workers: int) -> Epoch:
    import lmdb

    if folder not in _environments:
        _environments[folder] = lmdb.open(str(folder), readonly=True, lock=False)
    env = _environments[folder]

    def read(batch: np.ndarray) -> np.ndarray:
        with env.begin(buffers=True) as txn:
            return as_rows(map(txn.get, lmdb_keys(batch)))

    return sliced(Reader(env.stat()["entries"], read), workers)


def open_stateful(path: Path, workers: int) -> Epoch:
    loader = stateful_data_loader(path, workers)
    return lambda: loader


def open_bare_memmap(path: Path, workers: int) -> Epoch:
    reader = memmap(path)
    return sliced(reader, workers) if workers else lambda: map(reader.__getitems__, Slices(len(reader)))


STATEFUL = Peer("StatefulDataLoader", "torchdata", None, open_stateful)
BARE = Peer("numpy take, with no state or checksum", "numpy", None, open_bare_memmap)
LIBRARIES = [
    Peer("Grain", "grain", None, open_grain),
    Peer("litdata", "litdata", write_litdata, open_litdata),
    Peer("Mosaic Streaming", "streaming", write_mosaic, open_mosaic),
    Peer("Hugging Face datasets", "datasets", write_datasets, open_datasets),
    Peer("LMDB", "lmdb", write_lmdb, open_lmdb),
]


def torchrl_buffers(rows: np.ndarray, folder: Path) -> Iterator[Any]:
    """Yields a full buffer on each kind of storage."""
    from torchrl.data import LazyMemmapStorage, LazyTensorStorage, ReplayBuffer

    for storage in LazyTensorStorage(len(rows)), LazyMemmapStorage(len(rows), scratch_dir=folder):
        buffer = ReplayBuffer(storage=storage)
        buffer.extend(torch.tensor(rows))
        yield buffer
