import copy
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import samplestore
from helpers import keys
from samplestore import Store

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")
StatefulDataLoader = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
DataLoader = pytest.importorskip("samplestore.torch").DataLoader


def reference(store: Store, epochs: int, **spec: Any) -> list[list[str]]:
    return keys(store.loader("train", **(spec or {"batch": 8}), epochs=epochs))


class Wrapper(torch.utils.data.IterableDataset):
    """A user's dataset around a loader."""

    def __init__(self, loader: samplestore.Loader) -> None:
        self.loader, self.state_dict, self.load_state_dict = loader, loader.state_dict, loader.load_state_dict

    def __iter__(self) -> Iterator[samplestore.Batch]:
        yield from self.loader


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_distributed_checkpoint(store: Store, tmp_path: Path) -> None:
    saved, fresh = store.loader("train", 8), store.loader("train", 8)
    keys(saved, 3)
    dcp.save({"loader": saved}, checkpoint_id=tmp_path / "dcp")
    dcp.load({"loader": fresh}, checkpoint_id=tmp_path / "dcp")
    assert keys(fresh) == reference(store, 1)[3:]
    with pytest.raises(samplestore.MismatchError):
        dcp.load({"loader": store.loader("train", 9)}, checkpoint_id=tmp_path / "dcp")


@pytest.mark.parametrize(
    ("options", "wrap"),
    [
        ({}, False),
        ({"num_workers": 2}, False),
        ({"num_workers": 3, "persistent_workers": True}, False),
        ({"num_workers": 2, "persistent_workers": True}, True),
    ],
)
def test_stateful_data_loader_resumes(store: Store, options: dict[str, Any], wrap: bool) -> None:
    def fresh() -> Any:
        loader = store.loader("train", 13)
        return StatefulDataLoader(Wrapper(loader) if wrap else loader, batch_size=None, **options)

    want, first, got = reference(store, 4, batch=13), fresh(), []
    states = [(0, copy.deepcopy(first.state_dict()))]
    for _ in range(2):
        for batch in first:
            got.append(batch.keys)
            states.append((len(got), copy.deepcopy(first.state_dict())))
        states.append((len(got), copy.deepcopy(first.state_dict())))
    assert got == want[:8]
    for cut, state in states[:1] + states[4:]:
        second = fresh()
        second.load_state_dict(state)
        rest = keys(second) + keys(second)
        assert len(rest) >= 4
        assert rest == want[cut : cut + len(rest)]


def test_workers_over_one_long_loop(store: Store) -> None:
    def fresh() -> Any:
        return StatefulDataLoader(store.loader("train", 8, epochs=3), batch_size=None, num_workers=2)

    first, second = fresh(), fresh()
    before = keys(first, 9)
    second.load_state_dict(first.state_dict())
    assert before + keys(second) == reference(store, 3)
    assert keys(second) == []
    with pytest.raises(samplestore.InvalidError, match="cannot tell"):
        keys(first)


def test_plain_workers_with_a_budget_of_samples(store: Store) -> None:
    loader = store.loader("train", max_samples=9)
    workers = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)
    want = reference(store, 2, max_samples=9)
    assert keys(workers) + keys(workers) == want
    loader.seek(0)
    assert keys(workers) == want[:6]


def test_plain_workers_refuse_a_position_that_they_cannot_move(store: Store) -> None:
    with pytest.raises(samplestore.InvalidError, match=r"samplestore\.torch\.DataLoader"):
        keys(StatefulDataLoader(store.loader("train", 8, name="main"), batch_size=None, num_workers=1))


def collate(batch: samplestore.Batch) -> dict[str, Any]:
    return {"keys": batch.keys, "x": torch.from_numpy(batch.data), "step": batch.step}


@pytest.mark.parametrize(("before", "after"), [(2, 3), (0, 1)])
def test_our_workers_follow_checkpoints(path: Path, before: int, after: int) -> None:
    got = []
    with samplestore.open(path) as store:
        for item in DataLoader(store.loader("train", 8, name="main"), num_workers=before, collate_fn=collate):
            got.append(item["keys"])
            assert [f"k{row}" for row in item["x"][:, 0]] == item["keys"]
            if len(got) == 3:
                store.checkpoint(3)
            if len(got) == 5:
                store.resume()
        want = reference(store, 2)
    assert got == want[:5] + want[3:7]
    with samplestore.open(path) as store:
        workers = DataLoader(store.loader("train", 8, name="main"), num_workers=after)
        store.resume()
        assert keys(workers) + keys(workers) == want[3:]


def test_spawned_workers(store: Store) -> None:
    workers = DataLoader(store.loader("train", 8, name="main"), num_workers=1, multiprocessing_context="spawn")
    assert keys(workers) == reference(store, 1)


def test_tensors_can_be_written(store: Store) -> None:
    dataset = store.write_dataset("d", torch.eye(3), labels=torch.tensor([7, 8, 9]))
    batch = dataset.read_rows(torch.tensor([2]))
    assert (batch.data.tolist(), batch.labels) == ([[0, 0, 1]], ["9"])


def test_a_position_that_workers_have_passed_is_not_saved(store: Store) -> None:
    loader = store.loader("train", 8)
    start = loader.state_dict()
    keys(torch.utils.data.DataLoader(loader, batch_size=None, num_workers=1), 3)
    with pytest.raises(samplestore.InvalidError, match="read on"):
        loader.state_dict()
    with pytest.raises(samplestore.InvalidError, match="would lack"):
        store.checkpoint(3)
    loader.load_state_dict(start)
    assert loader.state_dict() == start
    store.close()
    assert loader.state_dict() == start


@pytest.mark.parametrize("spec", [{"batch": 8}, {"max_samples": 9}])
def test_epochs_go_on_when_the_number_of_workers_changes(store: Store, spec: dict[str, int]) -> None:
    tokens = store.write_dataset("tokens", [[7] * (row % 3 + 1) for row in range(30)])
    loader, got = store.loader(tokens, **spec), []
    for workers in 2, 3, 2, 0, 1, 0:
        got += keys(torch.utils.data.DataLoader(loader, batch_size=None, num_workers=workers))
    assert got == keys(store.loader(tokens, **spec, epochs=6))


def test_a_state_after_the_last_batch_resumes_as_any_datasets(store: Store) -> None:
    """A trainer that saves its epoch beside the state is still in that epoch, so the rest of its loop must be empty."""

    def resumed(dataset: Callable[[], Any]) -> list[list[Any]]:
        first, second = (StatefulDataLoader(dataset(), batch_size=None, num_workers=2) for _ in range(2))
        assert len(list(itertools.islice(first, 7))) == 7
        second.load_state_dict(first.state_dict())
        return [list(second), list(second)]

    ours = resumed(lambda: store.loader("train", 8))
    assert list(map(len, ours)) == list(map(len, resumed(lambda: range(7)))) == [0, 7]
    assert keys(ours[1]) == reference(store, 2)[7:]
