"""The jobs of the wide-python suite, each beside a plain way to do the same."""

import contextlib
import os
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np

import samplestore
from samplestore import orders

Work = Iterator[Callable[[], object]]
Job = Callable[[int], Work]
"""Sets up at a size in an empty working folder, and yields the work to time."""

MIB = 1 << 20


class Case(NamedTuple):
    row: str
    size: int
    ours: Job
    peer: str
    theirs: Job
    fixed: bool = False
    """Whether the work is the same at any size."""


def records(count: int, width: int) -> np.ndarray:
    return np.arange(count * width // 8).view(np.uint8).reshape(count, width)


def long_keys(count: int) -> list[str]:
    return [f"{i:/>1000}" for i in range(count)]


def each(call: Callable[[Any], object], values: Iterable[Any]) -> None:
    for value in values:
        call(value)


def save(name: object, value: object, mode: str = "wb") -> None:
    with Path(str(name)).open(mode) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
        os.fsync(file.fileno())


def load(name: str) -> Any:
    with Path(name).open("rb") as file:
        return pickle.load(file)


def mapped(data: np.ndarray) -> np.ndarray:
    np.save("data.npy", data)
    return np.asarray(np.load("data.npy", mmap_mode="r"))


def to_lmdb(keys: Iterable[object], values: Iterable[Any]) -> Any:
    env = lmdb.open("lmdb", map_size=1 << 34)
    with env.begin(write=True) as txn:
        txn.cursor().putmulti(zip((str(key).encode()[-500:] for key in keys), values, strict=True))  # its longest key
    return env


def first_batch(count: int) -> Work:
    with samplestore.open("db") as store:
        store.write_dataset("d", records(count, 8))

    def work() -> None:
        store = later.enter_context(samplestore.open("db", read_only=True))
        assert len(next(iter(store.loader("d", 256))).data)

    with contextlib.ExitStack() as later:
        yield work


def numpy_first_batch(count: int) -> Work:
    mapped(records(count, 8))
    yield lambda: np.load("data.npy", mmap_mode="r")[np.random.default_rng().permutation(count)[:256]]


def write(make: Callable[[int], dict[str, Any]], count: int) -> Work:
    with samplestore.open("db") as store:
        yield partial(store.write_dataset, "d", **make(count))


def pickle_write(make: Callable[[int], dict[str, Any]], count: int) -> Work:
    yield partial(save, "data", make(count))


def epoch(width: int, batch: int, count: int) -> Work:
    with samplestore.open("db") as store:
        loader = store.loader(store.write_dataset("d", records(count, width)), batch)
        yield lambda: sum(len(batch.data) for batch in loader)


def numpy_epoch(width: int, batch: int, count: int) -> Work:
    data = mapped(records(count, width))

    def work() -> None:
        order = np.random.default_rng().permutation(count)
        for start in range(0, count, batch):
            data.take(order[start : start + batch], axis=0)

    yield work


def labelled_epoch(count: int) -> Work:
    with samplestore.open("db") as store:
        store.write_dataset("d", **classes(count))
        yield lambda: sum(len(batch.int_labels) for batch in store.loader("d", order=orders.PK(64, 2)))


def numpy_labelled_epoch(count: int) -> Work:
    data, labels, generator = mapped(records(count, 8)), classes(count)["labels"], np.random.default_rng()

    def work() -> None:
        members = np.argsort(labels, kind="stable").reshape(-1, 2)
        for _ in range(count // 128):
            rows = members[generator.choice(len(members), 64, replace=False)].ravel()
            data.take(rows, axis=0), labels[rows]

    yield work


def token_epoch(count: int) -> Work:
    with samplestore.open("db") as store:
        loader = store.loader(store.write_dataset("d", **tokens(count)), 256)
        yield lambda: sum(len(batch.data) for batch in loader)


def lmdb_token_epoch(count: int) -> Work:
    txn = to_lmdb(range(count), tokens(count)["data"]).begin()
    yield lambda: each(lambda i: np.frombuffer(txn.get(b"%d" % i), np.int32), np.random.permutation(count).tolist())


def read_keys(count: int) -> Work:
    with samplestore.open("db") as store:
        given = keyed(count)
        dataset = store.write_dataset("d", **given)
        yield lambda: [dataset.read_keys(given["keys"][start::100]).data for start in range(100)]


def lmdb_read_keys(count: int) -> Work:
    given = keyed(count)
    txn = to_lmdb(given["keys"], given["data"]).begin()
    yield lambda: [[txn.get(key.encode()[-500:]) for key in given["keys"][start::100]] for start in range(100)]


def gets(count: int) -> Work:
    with samplestore.open("db") as store:
        store.write_dataset("d", **classes(count))
        yield lambda: each(store.dataset("d").get, random.choices(range(count), k=2000))


def lmdb_gets(count: int) -> Work:
    txn = to_lmdb(range(count), records(count, 8)).begin()
    yield lambda: each(lambda i: np.frombuffer(txn.get(b"%d" % i), np.uint8), random.choices(range(count), k=2000))


def scan(count: int) -> Work:
    with samplestore.open("db") as store:
        yield partial(each, id, store.write_dataset("d", records(count, 8)))


def lmdb_scan(count: int) -> Work:
    txn = to_lmdb(range(count), records(count, 8)).begin()
    yield lambda: each(lambda item: (item[0].decode(), np.frombuffer(item[1], np.uint8)), txn.cursor())


def appends(count: int) -> Work:
    def append(_: int) -> None:
        with store.append_dataset("d") as writer:
            writer.extend(records(10, 128))

    with samplestore.open("db") as store:
        store.write_dataset("d", records(10, 128))
        yield partial(each, append, range(count))


def pickle_appends(count: int) -> Work:
    yield partial(each, lambda _: save("data", records(10, 128), "ab"), range(count))


def datasets(count: int) -> Work:
    with samplestore.open("db") as store:
        yield partial(each, lambda i: f"d{i}" in store or store.write_dataset(f"d{i}", records(10, 128)), range(count))


def pickle_files(count: int) -> Work:
    yield partial(each, lambda i: save(i, records(10, 128)), range(count))


def checkpoints(count: int) -> Work:
    with samplestore.open("db") as store:
        loader = store.loader(store.write_dataset("d", records(1000, 8)), 8, name="main", epochs=0)
        batches = zip(range(count), loader, strict=False)
        yield partial(each, lambda step: store.checkpoint(step[0], {"model": records(10, 128).tobytes()}), batches)


def adds(count: int) -> Work:
    with samplestore.open("db") as store:
        yield partial(each, store.reservoir("r", count // 2, dtype=np.uint8, shape=128).add, records(count, 128))


def numpy_adds(count: int) -> Work:
    held, data = records(count // 2, 128), records(count, 128)

    def add(seen: int) -> None:
        if (slot := seen if seen < len(held) else random.randrange(seen + 1)) < len(held):
            held[slot] = data[seen]

    yield partial(each, add, range(count))


def draws(count: int) -> Work:
    with samplestore.open("db") as store:
        replay = store.reservoir("r", count, dtype=np.uint8, shape=128)
        replay.add_batch(records(count, 128))
        yield partial(each, lambda size: replay.sample(size).data, [1, 256] * 1000)


def numpy_draws(count: int) -> Work:
    held, generator = records(count, 128), np.random.default_rng()
    yield partial(each, lambda size: held.take(generator.integers(count, size=size), axis=0), [1, 256] * 1000)


def fill(count: int) -> Work:
    with samplestore.open("db") as store:
        replay, data = store.reservoir("r", count, dtype=np.uint8, shape=8), records(count, 8)
        yield lambda: (replay.add_batch(data), store.checkpoint())


def save_blob(size: int) -> Work:
    with samplestore.open("db") as store:
        yield partial(store.checkpoint, 1, {"model": records(size, MIB).tobytes()})


def load_blob(size: int) -> Work:
    with samplestore.open("db") as store:
        yield partial(store.checkpoint(1, {"model": records(size, MIB).tobytes()}).blob, "model")


def pickle_load(size: int) -> Work:
    save("data", records(size, MIB).tobytes())
    yield partial(load, "data")


def weighted_subset(count: int) -> Work:
    with samplestore.open("db") as store:
        dataset, (rows, weights) = store.write_dataset("d", records(count, 8)), chosen(count)
        yield lambda: next(iter(store.loader(dataset.subset(rows=rows), 256, order=orders.Weighted(weights))))


def numpy_weighted_subset(count: int) -> Work:
    data, (rows, weights) = mapped(records(count, 8)), chosen(count)
    yield lambda: data[np.random.default_rng().choice(np.sort(rows), 256, p=weights / weights.sum())]


def chosen(count: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(7)
    return generator.permutation(count)[: count // 2], generator.random(count // 2)


def array(count: int) -> Work:
    values = np.arange(count) % 1000
    with samplestore.open("db") as store:
        yield lambda: np.asarray(store.write_array("a", values))


def pickle_array(count: int) -> Work:
    values = np.arange(count) % 1000
    yield lambda: (save("data", values), load("data"))


def plain(width: int, count: int) -> dict[str, Any]:
    return {"data": records(count, width)}


def classes(count: int) -> dict[str, Any]:
    return {"data": records(count, 8), "labels": np.arange(count) % (count // 2)}


def keyed(count: int) -> dict[str, Any]:
    return {"data": records(count, 8), "keys": long_keys(count)}


def tokens(count: int) -> dict[str, Any]:
    return {"data": [np.arange(i % 100 + 1, dtype=np.int32) for i in range(count)]}


def texts(count: int) -> dict[str, Any]:
    return {"data": [f"review {i}" for i in range(count)], "labels": ["good", "bad"] * (count // 2)}


def writing(what: str, size: int, make: Callable[[int], dict[str, Any]]) -> Case:
    return Case(f"write {what}", size, partial(write, make), "pickle and fsync", partial(pickle_write, make))


def reading(what: str, size: int, width: int, batch: int) -> Case:
    return Case(f"epoch of {what}", size, partial(epoch, width, batch), "numpy", partial(numpy_epoch, width, batch))


CASES = [
    Case("start to first batch, 10 records", 10, first_batch, "numpy", numpy_first_batch, fixed=True),
    Case("start to first batch, 100 M x 8 B", 100_000_000, first_batch, "numpy", numpy_first_batch, fixed=True),
    writing("10 M x 8 B", 10_000_000, partial(plain, 8)),
    writing("20 x 16 MiB", 20, partial(plain, 16 * MIB)),
    writing("100 k keys of 1,000 B", 100_000, keyed),
    writing("2 M records in 1 M classes", 2_000_000, classes),
    writing("200 k token lists", 200_000, tokens),
    writing("500 k labelled texts", 500_000, texts),
    reading("10 M x 8 B by 65,536", 10_000_000, 8, 65536),
    reading("500 k x 128 B by 1", 500_000, 128, 1),
    reading("40 x 16 MiB by 1", 40, 16 * MIB, 1),
    reading("40 x 16 MiB by 8", 40, 16 * MIB, 8),
    Case("P-K epoch of 1 M classes", 2_000_000, labelled_epoch, "numpy", numpy_labelled_epoch),
    Case("epoch of 200 k token lists", 200_000, token_epoch, "LMDB", lmdb_token_epoch),
    Case("scan 500 k sequences", 500_000, scan, "LMDB", lmdb_scan),
    Case("read 100 k keys of 1,000 B", 100_000, read_keys, "LMDB", lmdb_read_keys),
    Case("2,000 single gets in 500 k classes", 1_000_000, gets, "LMDB", lmdb_gets, fixed=True),
    Case("1,000 small appends", 1000, appends, "pickle and fsync", pickle_appends),
    Case("1,000 datasets", 1000, datasets, "pickle and fsync", pickle_files),
    Case("10,000 checkpoints", 10_000, checkpoints, "pickle and fsync", pickle_files),
    Case("10,000 single adds", 10_000, adds, "numpy", numpy_adds),
    Case("1,000 draws each of 1 and 256 in 1 M", 1_000_000, draws, "numpy", numpy_draws, fixed=True),
    Case("fill and save 10 M slots", 10_000_000, fill, "pickle and fsync", partial(pickle_write, partial(plain, 8))),
    Case("save a blob of 500 MiB", 500, save_blob, "pickle and fsync", partial(pickle_write, partial(plain, MIB))),
    Case("load a blob of 500 MiB", 500, load_blob, "pickle", pickle_load),
    Case("weigh a subset of 5 M rows", 10_000_000, weighted_subset, "numpy", numpy_weighted_subset),
    Case("write and read 20 M integers", 20_000_000, array, "pickle and fsync", pickle_array),
]
