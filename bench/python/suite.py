"""Prints the figures of the python suite, as lines of JSON. python.go states the method."""

import argparse
import functools
import gc
import importlib.util
import itertools
import json
import multiprocessing
import os
import pickle
import re
import shutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
from peers import BATCH, Peer

import samplestore

CORPORA = {"128 B": (2_000_000, 128), "4 KiB": (100_000, 4096)}
TARGETS = {"128 B": (2, 5), "4 KiB": (1, 2)}  # against StatefulDataLoader, and against the libraries
PEER_SECONDS = 1


class Suite:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # some peers print

    def wants(self, row: str) -> bool:
        return bool(re.search(self.args.rows, row))

    def has(self, name: str, module: str) -> bool:
        if not re.search(self.args.peers, name):
            return False
        if importlib.util.find_spec(module) is None:
            print(f"{name} is not installed, and is left out", file=sys.stderr)
            return False
        return True

    def compare(
        self, row: str, unit: str, ours: Callable[[], float], theirs: dict[str, tuple[Callable[[], float], float]]
    ) -> None:
        """Runs the contestants in turns. Each peer comes with its target."""
        runs = {"": ours} | {name: run for name, (run, _) in theirs.items()}
        figures: dict[str, list[float]] = {name: [] for name in runs}
        for _, (name, run) in itertools.product(range(self.args.repeats), runs.items()):
            gc.collect()
            figures[name].append(run())
        line = {"row": row, "unit": unit, "ours": statistics.median(figures[""]), "lower_is_better": unit in ("s", "B")}
        others = [{"peer": n, "theirs": statistics.median(figures[n]), "target": t} for n, (_, t) in theirs.items()]
        for other in others or [{}]:
            print(json.dumps(line | other), file=self.out, flush=True)


def warm(path: Path) -> None:
    for file in [path] if path.is_file() else path.rglob("*"):
        with file.open("rb", buffering=0) as source, Path(os.devnull).open("wb") as sink:
            while os.sendfile(sink.fileno(), source.fileno(), None, 1 << 30):
                pass


def read_all(batch: Any) -> int:
    np.asarray(batch).view(np.uint64).max()
    return len(batch)


def peer_rate(epoch: peers.Epoch, files: Path, seconds: float = PEER_SECONDS, use: Callable[[Any], int] = len) -> float:
    warm(files)
    batches = iter(epoch())
    next(batches)
    records, start = 0, time.perf_counter()
    for batch in batches:
        records += use(batch)
        if (elapsed := time.perf_counter() - start) > seconds:
            break
    return records / elapsed


def check(name: str, batches: Iterable[Any], rows: np.ndarray) -> None:
    """Each record starts with its row number."""
    batch = np.asarray(next(iter(batches)))
    numbers = batch[:, :4].copy().view("<u4")[:, 0]
    if len(batch) != BATCH or not np.array_equal(batch, rows[numbers]) or np.all(numbers[:-1] < numbers[1:]):
        raise AssertionError(f"{name} does not give shuffled records")


def write_peer(peer: Peer, corpus: Path) -> Path:
    if peer.write is None:
        return corpus
    folder = corpus.with_name(peer.module)
    if not folder.exists():
        folder.mkdir()
        peer.write(folder, np.asarray(np.load(corpus, mmap_mode="r")))
    return folder


def epochs(suite: Suite, size: str, corpus: Path, rows: np.ndarray) -> None:
    row, with_keys, with_reads = (f"shuffled epoch{how}, {size}" for how in ("", " with keys", " with every byte read"))
    field = [(peers.STATEFUL, TARGETS[size][0]), *((p, TARGETS[size][1]) for p in peers.LIBRARIES), (peers.BARE, 0)]
    field = [(peer, target) for peer, target in field if suite.wants(row) and suite.has(peer.name, peer.module)]
    with ProcessPoolExecutor(2) as pool:
        folders = list(pool.map(write_peer, [peer for peer, _ in field], itertools.repeat(corpus)))
    os.sync()
    theirs = {}
    for (peer, target), files in zip(field, folders, strict=True):
        settings = [peer.open(files, workers) for workers in (0, 2)]
        check(peer.name, settings[0](), rows)
        for epoch in settings:
            peer_rate(epoch, files, PEER_SECONDS / 4)  # maps its pages, as our untimed first epoch does
        fastest = max(settings, key=lambda epoch: peer_rate(epoch, files, PEER_SECONDS / 2))
        theirs[peer.name] = functools.partial(peer_rate, fastest, files), target

    with samplestore.open(corpus.with_name("store.db"), read_only=True) as store:
        loader = store.loader("train", BATCH, seed=7)
        check("samplestore", (batch.data for batch in loader), rows)
        list(map(len, loader))

        def ours(count: Callable[[samplestore.Batch], int]) -> float:
            warm(Path(store.path))
            start = time.perf_counter()
            return sum(map(count, loader)) / (time.perf_counter() - start)

        if suite.wants(row):
            suite.compare(row, "records/s", lambda: ours(lambda batch: len(batch.data)), theirs)
        if suite.wants(with_reads):
            names = theirs.keys() & {peers.STATEFUL.name}
            stateful = {name: (functools.partial(theirs[name][0], use=read_all), 0) for name in names}
            suite.compare(with_reads, "records/s", lambda: ours(lambda batch: read_all(batch.data)), stateful)
        if suite.wants(with_keys):
            suite.compare(with_keys, "records/s", lambda: ours(lambda b: min(len(b.data), len(b.keys))), {})


def resumes(suite: Suite, size: str, corpus: Path, rows: np.ndarray) -> None:
    row, path = f"resume at 90%, {size}", corpus.with_name("store.db")
    if not suite.wants(row):
        return
    step = len(rows) * 9 // 10 // BATCH
    with samplestore.open(path) as store:
        store.loader("train", BATCH, seed=7, name="main").seek(step)
        store.checkpoint(step)

    def ours() -> float:
        start = time.perf_counter()
        with samplestore.open(path) as store:
            store.resume()
            batch = next(iter(store.loader("train", BATCH, seed=7, name="main")))
            assert (batch.step, len(batch.data)) == (step, BATCH)
            elapsed = time.perf_counter() - start
            store.resume()  # so that the next has no other state to keep
        return elapsed

    def stateful() -> float:
        start = time.perf_counter()
        loader = peers.stateful_data_loader(corpus)
        loader.load_state_dict(pickle.loads(saved))
        batch = next(iter(loader))
        elapsed = time.perf_counter() - start
        assert np.array_equal(batch, expected)
        return elapsed

    theirs = {}
    if suite.has(peers.STATEFUL.name, peers.STATEFUL.module):
        first = peers.stateful_data_loader(corpus)
        batches = iter(first)
        for _ in range(step):
            next(batches)
        saved, expected = pickle.dumps(first.state_dict()), next(batches)
        theirs[peers.STATEFUL.name] = stateful, 10 if size == "128 B" else 0
    suite.compare(row, "s", ours, theirs)


def buffers(suite: Suite, size: str, corpus: Path, rows: np.ndarray) -> None:
    row, folder = f"buffer checkpoint after 1% changed, {size}", corpus.with_name("buffers")
    if not suite.wants(row):
        return
    folder.mkdir()

    def torchrl(buffer: Any) -> float:
        buffer.extend(torch.tensor(rows[: len(rows) // 100]))
        np.ones(2 * rows.nbytes, np.uint8)  # as touchFreeMemory does for the Go suites
        snapshot = folder / f"snapshot {id(buffer)}"  # it overwrites its last one
        start = time.perf_counter()
        buffer.dumps(snapshot)
        elapsed = time.perf_counter() - start
        assert sum(file.stat().st_size for file in snapshot.rglob("*")) >= rows.nbytes
        os.sync()
        return elapsed

    def ours() -> float:
        replay.add_batch(rows[: replay.seen // 100])
        start = time.perf_counter()
        store.checkpoint(replay.seen)
        return time.perf_counter() - start

    theirs = {}
    if suite.has("TorchRL", "torchrl"):
        fastest = min(peers.torchrl_buffers(rows, folder / "scratch"), key=lambda b: min(torchrl(b), torchrl(b)))
        theirs["TorchRL"] = functools.partial(torchrl, fastest), 20
    with samplestore.open(folder / "run.db") as store:
        replay = store.reservoir("replay", len(rows), dtype=np.uint8, shape=rows.shape[1])
        replay.add_batch(rows)
        store.checkpoint()
        suite.compare(row, "s", ours, theirs)
    shutil.rmtree(folder)


def prepare(folder: Path, count: int, width: int) -> Path:
    """Writes the records as a .npy file and as a store, unless an earlier run has."""
    corpus = folder / "corpus.npy"
    if not corpus.exists():
        folder.mkdir(parents=True)
        rows = np.random.default_rng(7).integers(0, 1 << 32, (count, width // 4), np.uint32)
        rows[:, 0] = np.arange(count)
        np.save(corpus, rows.view(np.uint8))
        with samplestore.open(folder / "store.db") as store:
            store.write_dataset("train", rows.view(np.uint8))
    return corpus


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for scratch files")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rows", default="")
    parser.add_argument("--peers", default="")
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method("fork")  # as the peers' workers start fastest
    return parser.parse_args()


def main() -> None:
    args = arguments()
    suite = Suite(args)
    for size, (count, width) in CORPORA.items():
        corpus = prepare(args.folder / str(width), max(int(count * args.scale), 20 * BATCH), width)
        for rows_of in epochs, resumes, buffers:
            rows_of(suite, size, corpus, np.asarray(np.load(corpus, mmap_mode="r")))


if __name__ == "__main__":
    main()
