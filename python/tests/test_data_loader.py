"""samplestore.torch.DataLoader in a hand-written loop, and datasets under PyTorch's own."""

import itertools
import os
import pickle
import random

import numpy as np
import pytest

import samplestore
from helpers import keys

torch = pytest.importorskip("torch")
DataLoader = pytest.importorskip("samplestore.torch").DataLoader


def draw(_=None):
    return random.random(), np.random.normal(), torch.rand(()).item()


def seed_all():
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)


def workers(count, **options):
    return {"num_workers": count, "multiprocessing_context": "fork", **options} if count else {}


def test_a_steps_random_numbers_depend_on_seed_step_and_rank_alone(store):
    def noise(count=0, step=0, **spec):
        loader = store.loader("train", 8, epochs=2, **spec)
        loader.seek(step)
        return list(DataLoader(loader, collate_fn=draw, **workers(count)))

    whole = noise()
    assert noise(1) == noise(3) == whole
    assert noise(2, step=9) == noise(0, step=9) == whole[9:]
    numbers = np.array([whole, noise(seed=1), noise(rank=1, world=2)])
    assert len(np.unique(numbers)) == numbers.size


@pytest.mark.parametrize("count", [0, 1])
def test_the_trainers_generators_are_left_alone(store, count):
    seed_all()
    want = [draw() for _ in range(7)]
    seed_all()
    assert [draw() for _ in DataLoader(store.loader("train", 8), collate_fn=draw, **workers(count))] == want


def keys_and_process(batch):
    return batch.keys, os.getpid()


@pytest.mark.parametrize("spec", [{"batch": 8}, {"max_samples": 9}])
def test_persistent_workers_follow_the_position(store, spec):
    want, loader = keys(store.loader("train", **spec, epochs=3)), store.loader("train", **spec)
    batches = DataLoader(loader, collate_fn=keys_and_process, **workers(2, persistent_workers=True))
    got = [*itertools.islice(batches, 3), *batches, *batches, *batches]
    loader.seek(1)
    got += itertools.islice(batches, 2)
    assert [batch for batch, _ in got] == want + want[1:3]
    assert len({process for _, process in got}) == 2


def test_a_loop_outlasts_another_on_its_persistent_workers(store):
    loader = store.loader("train", 8)
    batches, got = DataLoader(loader, **workers(2, persistent_workers=True)), []
    for batch in batches:
        got.append(batch.keys)
        state = loader.state_dict()
        keys(batches, 3)
        loader.load_state_dict(state)
    assert got == keys(store.loader("train", 8))


def test_set_epoch_leaves_out_what_a_restored_position_has_had(store):
    want = keys(store.loader("train", 8, epochs=3))
    for step in 0, 3, 7, 9, 21:
        batches, got = DataLoader(store.loader("train", 8)), []
        batches.loader.seek(step)
        for epoch in range(3):
            batches.set_epoch(epoch)
            got += keys(batches)
        assert got == want[step:]


def test_set_epoch_starts_an_epoch_again(store):
    want, batches = (
        keys(store.loader("train", max_samples=9, epochs=2)),
        DataLoader(store.loader("train", max_samples=9)),
    )
    for epoch in 0, 0, 1, 1, 0:
        batches.set_epoch(epoch)
        assert keys(batches, 2) == want[6 * epoch :][:2]


@pytest.mark.parametrize("data", [np.arange(12).reshape(6, 2), [[1], [2, 3], [4], [5, 6, 7]]])
def test_a_pinned_batch_is_a_view_of_pinned_memory(store, monkeypatch, data):
    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor.clone()) or pinned[-1])
    _, batch, *_ = store.loader(store.write_dataset("d", data), 2)
    copy = torch.utils.data._utils.pin_memory.pin_memory([batch])[0]
    assert all(np.shares_memory(row, pinned[0].numpy()) for row in copy.data)
    assert [row.tolist() for row in copy.data] == [row.tolist() for row in batch.data]
    assert (copy.keys, copy.step) == (batch.keys, 1)


@pytest.mark.parametrize(
    ("data", "labels", "want"),
    [
        (["a", "b"], None, {"text": "b"}),
        ([b"a", b"b"], ["cat", "dog"], {"data": b"b", "label": 1}),
        (["a", "b"], [9, 7], {"text": "b", "label": 7}),
        (["a", "b"], [9, None], {"text": "b", "label": -1}),
        ([np.uint16([1]), np.uint16([2, 3])], None, {"input_ids": np.int64([2, 3])}),
        (np.int32([[1], [2]]), None, {"input_ids": np.int64([2])}),
        (np.uint8([[1], [2]]), None, {"data": np.uint8([2])}),
        ([{}, {"x": 1, "label": "dog"}], ["cat", "dog"], {"x": 1, "label": 1}),
        ([{}, {"label": 0.5}], ["cat", "dog"], {"label": 0.5}),
    ],
)
def test_an_item_is_what_collators_take(store, data, labels, want):
    dataset = store.write_dataset("d", data, labels=labels)
    in_a_worker = pickle.loads(pickle.dumps(dataset.read_rows([1])))
    for got in dataset[1], dataset[-1], dataset.subset(rows=[1])[0], in_a_worker.examples[0]:
        assert repr(got) == repr(want)
    with pytest.raises(IndexError, match="no index 2"):
        dataset[2]
    with pytest.raises(TypeError, match="get takes a key"):
        dataset["1"]


@pytest.mark.parametrize("count", [0, 2])
def test_a_subset_is_a_map_style_dataset(store, count):
    subset = store.dataset("train").subset(labels=[1, 3])
    batches = list(torch.utils.data.DataLoader(subset, 8, shuffle=True, **workers(count)))
    rows, labels = (torch.cat([batch[name] for batch in batches]) for name in ("input_ids", "label"))
    assert sorted(rows[:, 0].tolist()) == [row for row in range(50) if row % 5 in (1, 3)]
    assert torch.equal(rows[:, 0] % 5, labels)


def test_a_dataset_is_no_loader(store):
    with pytest.raises(samplestore.InvalidError, match=r"store\.loader"):
        DataLoader(store.dataset("train"))


def test_a_stray_label_does_not_renumber_integer_labels(store):
    dataset = store.write_dataset("d", ["a", "b", "c"], labels=[1, 0, "?"])
    with pytest.raises(samplestore.InvalidError, match="most labels are integers"):
        dataset[2]
    assert [item["label"] for item in dataset.subset(labels=[0, 1]).__getitems__([0, 1])] == [1, 0]


def test_an_evaluation_has_the_same_batches_in_every_loop(store):
    batches, want = DataLoader(store.loader("train", 8), evaluation=True), keys(store.loader("train", 8, name=""))
    assert [keys(batches, 2), keys(batches), keys(batches, 3)] == [want[:2], want, want[:3]]
    store.checkpoint(1)


def test_a_data_loader_can_be_given_to_a_spawned_rank(store):
    rank = torch.multiprocessing.get_context("spawn").Process(target=keys, args=[DataLoader(store.loader("train", 8))])
    rank.start()
    rank.join()
    assert rank.exitcode == 0
