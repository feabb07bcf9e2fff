import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import samplestore
from helpers import ROWS, keys, storectl
from samplestore import Store, orders

SPECS: list[dict[str, Any]] = [
    {"batch": 8},
    {"batch": 8, "last": "drop"},
    {"batch": 8, "last": "pad"},
    {"max_samples": 9},
    {"batch": 8, "order": orders.Sequential(start=3, count=20)},
    {"batch": 8, "order": orders.Random(count=30)},
    {"batch": 2, "order": orders.List([4, 4, 9])},
    {"batch": 8, "order": orders.Window(chunks=2)},
    {"batch": 8, "order": orders.Weighted(rows=np.arange(ROWS))},
    {"batch": 8, "order": orders.Weighted(classes={0: 1, "3": np.float32(2)}, balanced=True)},
    {"order": orders.PK(p=3, k=2)},
    {"batch": 4, "order": orders.PerClass(k=2, sorted=True)},
    {"batch": 4, "order": [orders.List(range(10, 20)), "shuffle"]},
]


@pytest.mark.parametrize("spec", SPECS)
def test_every_order_resumes_from_every_step(store: Store, spec: dict[str, Any]) -> None:
    def loader() -> samplestore.Loader:
        return store.loader("train", seed=7, epochs=2, **spec)

    want = keys(loader())
    assert len(want) > 2
    for cut in range(len(want) + 1):
        first, second = loader(), loader()
        before = keys(first, cut)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert before + keys(second) == want
        second.seek(cut)
        assert keys(second) == want[cut:]


@pytest.mark.parametrize(
    ("flags", "spec"),
    [
        ("--batch 8", {"batch": 8}),
        ("--batch 8 --order window", {"batch": 8, "order": "window"}),
        ("--order pk --p 3 --k 2", {"order": orders.PK(3, 2)}),
        ("--batch 8 --rank 1 --world 3", {"batch": 8, "rank": 1, "world": 3}),
    ],
)
def test_batches_are_those_of_storectl(path: Path, flags: str, spec: dict[str, Any]) -> None:
    lines = storectl("sample", path, "train", "--seed", 7, "--json", *flags.split()).splitlines()
    with samplestore.open(path, read_only=True) as store:
        got = [(b.step, b.keys, b.labels) for b in store.loader("train", seed=7, **spec)]
    assert got == [(b["step"], b["keys"], b["labels"]) for b in map(json.loads, lines)]


def test_lists_of_rows_and_weights_reach_the_order(store: Store) -> None:
    assert keys(store.loader("train", 3, order=orders.List([4, 4, 9]))) == [["k4", "k4", "k9"]]
    assert keys(store.loader("train", 2, order=orders.Weighted(rows=np.arange(ROWS) == 6, count=2))) == [["k6", "k6"]]


def test_each_loop_is_an_epoch(store: Store) -> None:
    loader = store.loader("train", 8)
    epochs = [list(loader) for _ in range(3)]
    assert [len(epoch) for epoch in epochs] == [len(loader)] * 3 == [7] * 3
    assert [(b.step, b.epoch, b.ends_epoch, b.total) for b in epochs[1][-2:]] == [(12, 1, False, 8), (13, 1, True, 2)]
    assert [b.keys for epoch in epochs for b in epoch] == keys(store.loader("train", 8, epochs=0), 21)
    assert loader.position == (21, 3, 0)


@pytest.mark.parametrize("saw_the_end", [False, True])
def test_no_epoch_is_empty_after_a_save_at_its_end(store: Store, saw_the_end: bool) -> None:
    first, second = store.loader("train", 25), store.loader("train", 25)
    keys(first, None if saw_the_end else 2)
    second.load_state_dict(first.state_dict())
    assert keys(second) == keys(store.loader("train", 25, epochs=2))[2:]


def test_held_batches_outlive_later_ones_and_the_store(path: Path) -> None:
    data = np.random.default_rng(0).integers(0, 256, (6000, 4096), np.uint8)
    with samplestore.open(path) as store:
        store.write_dataset("d", data, labels=np.arange(6000) % 7)
        held = list(store.loader("d", 50))
    for batch in held:
        np.testing.assert_array_equal(batch.data, data[batch.rows])
        np.testing.assert_array_equal(batch.int_labels, batch.rows % 7)
    assert sorted(int(key) for batch in held for key in batch.keys) == list(range(6000))


def test_a_view_outlives_its_batch(store: Store) -> None:
    data = np.random.default_rng(0).random((400, 4096))
    loader = store.loader(store.write_dataset("d", data), 32, epochs=100)
    shared = itertools.dropwhile(lambda batch: batch.data.base.flags.owndata, loader)  # the first ones are copies
    views = [(batch.rows[3], batch.data[3, ::2]) for batch in itertools.islice(shared, 0, 200, 10)]
    assert len(views) == 20
    for row, view in views:
        np.testing.assert_array_equal(view, data[row, ::2])


def test_ranks_share_each_batch(store: Store, monkeypatch: pytest.MonkeyPatch) -> None:
    want = keys(store.loader("train", 8))
    monkeypatch.setenv("WORLD_SIZE", "3")
    shares = []
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        shares.append(list(store.loader("train", 8)))
    assert [[key for batch in step for key in batch.keys] for step in zip(*shares, strict=True)] == want
    assert sorted(batches[-1].data.shape for batches in shares) == [(0, 2), (1, 2), (1, 2)]
    assert keys(store.loader("train", 8, world=1)) == want


def test_a_mixture_of_two_stores(store: Store, tmp_path: Path) -> None:
    with samplestore.open(tmp_path / "other.db") as other:
        extra = other.write_dataset("extra", np.full((10, 2), 99, np.int32), labels=["new"] * 10)
        batch = next(iter(store.loader(samplestore.mix((store.dataset("train"), 3), (extra, 1)), 40)))
        with pytest.raises(samplestore.InvalidError, match="schemas"):
            samplestore.mix((extra, 1), (other.write_dataset("text", ["a"]), 1))
    assert batch.parts.sum() == 10
    np.testing.assert_array_equal(batch.data[:, 0] == 99, batch.parts == 1)
    np.testing.assert_array_equal(np.array(batch.labels) == "new", batch.parts == 1)


def test_another_spec_or_other_data_is_refused(store: Store) -> None:
    state = store.loader("train", 8, seed=7, name="main").state_dict()
    with pytest.raises(samplestore.MismatchError, match="seed was 7"):
        store.loader("train", 8, seed=8).load_state_dict(state)
    with pytest.raises(samplestore.MismatchError, match="seed was 7"):
        store.loader("train", 8, seed=8, name="main")
    with pytest.raises(samplestore.MismatchError, match="other contents"):
        store.loader(store.write_dataset("like", np.zeros((ROWS, 2))), 8, seed=7).load_state_dict(state)
    with pytest.raises(samplestore.InvalidError):
        store.loader("train", 8).load_state_dict({})


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({}, "batch"),
        ({"batch": 8.5}, "batch"),
        ({"batch": 8, "seed": -1}, "seed"),
        ({"batch": 8, "order": "shuffled"}, "no order is called"),
        ({"batch": 8, "order": orders.Shuffle}, "not an order"),
        ({"batch": 8, "order": orders.Weighted(rows=[np.nan] * ROWS)}, "NaN"),
        ({"order": orders.PK(6, 2)}, "class"),
        ({"batch": 8, "rank": 2, "world": 2}, "rank"),
        ({"batch": 8, "rank": 1}, "world"),
        ({"batch": 8, "rank": 0, "world": 0}, "world"),
    ],
)
def test_a_bad_spec_is_refused(store: Store, spec: dict[str, Any], cause: str) -> None:
    with pytest.raises(samplestore.InvalidError, match=f"(?i){cause}"):
        store.loader("train", **spec)


def test_a_damaged_record_stops_the_loader_at_its_batch(tmp_path: Path) -> None:
    path = tmp_path / "damaged"
    with samplestore.open(path) as store:
        store.write_dataset("d", [b"record %03d" % i for i in range(100)])
    path.write_bytes(path.read_bytes().replace(b"record 042", b"record 0!2"))
    with samplestore.open(path, read_only=True) as store:
        loader = store.loader("d", 10, order="sequential")
        with pytest.raises(samplestore.CorruptError, match="row 42"):
            list(loader)
        assert loader.position.step == 4


def test_sizes_that_change_along_the_stream(store: Store) -> None:
    """The server plans many steps to a part while they are small, and must then split the parts."""
    data = [bytes([row % 251]) * (3 << 20 if 3000 <= row < 3020 else row % 9) for row in range(6000)]
    loader = store.loader(store.write_dataset("d", data), 1, order="sequential")
    for batch, want in zip(loader, data, strict=True):
        assert batch.data == [want]
        assert len(batch._block.body.data) < 12 << 20


def test_a_loader_is_removed_beside_a_dataset_of_its_name(store: Store) -> None:
    store.loader("train", 5, name="train")
    store.remove("train", loader=True)
    assert store.list() == [("train", "dataset")]


def test_advice_is_spelt_for_python(store: Store, tmp_path: Path) -> None:
    store.loader("train", 8, name="main").seek(1)
    store.flush()
    with pytest.raises(samplestore.MismatchError, match="use restart=True or"):
        store.loader("train", 9, name="main")
    (tmp_path / "rows.jsonl").write_text('{"x": [0.5]}')
    with pytest.raises(samplestore.InvalidError, match='dtype="float32" takes fractions'):
        store.import_files("rows", tmp_path / "rows.jsonl", data="x", dtype="int8")
