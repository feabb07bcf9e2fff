import io
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import samplestore
from helpers import keys, storectl
from samplestore import Store


def main_loader(store: Store, name: str = "main", **options: Any) -> samplestore.Loader:
    return store.loader("train", 2, seed=7, epochs=4, name=name, **options)


def test_a_checkpoint_has_what_the_trainer_received(path: Path) -> None:
    with samplestore.open(path) as store:
        want = keys(main_loader(store, ""))
        for batch in main_loader(store):
            if batch.step == 40:  # the server has sent far more by now
                store.checkpoint(41, {"model": b"weights"})
            if batch.step == 50:
                break
    with samplestore.open(path) as store:
        loader = main_loader(store)
        assert loader.position.step == 51
        checkpoint = store.resume()
        assert (checkpoint.step, checkpoint.blob("model"), checkpoint.blobs) == (41, b"weights", {"model": 7})
        assert keys(loader) == want[41:]


@pytest.mark.parametrize("at", [30, 99])
def test_resume_and_rollback_redirect_a_loop(store: Store, at: int) -> None:
    steps = []
    detours = [store.resume, lambda: store.rollback("early")]
    for batch in main_loader(store):
        steps.append(batch.step)
        if len(steps) in (5, 10):
            store.checkpoint(len(steps), name="early" if len(steps) == 5 else "")
        if batch.step == at and detours:
            detours.pop(0)()
    assert steps == [*range(at + 1), *range(10, at + 1), *range(5, 100)]
    assert [(c.step, c.origin, c.abandoned) for c in store.checkpoints() if c.origin != "automatic"] == [
        (5, "checkpoint", False),
        (10, "checkpoint", True),
        (5, "rollback", False),
    ]


def test_loaders_of_one_name_share_a_position(store: Store) -> None:
    first = main_loader(store)
    keys(first, 3)
    assert next(iter(main_loader(store))).step == 3
    assert first.position.step == 4
    second = main_loader(store, restart=True)
    assert second.position.step == 0
    store.remove("main")
    for ended in first, second:
        with pytest.raises(samplestore.ClosedError):
            next(iter(ended))
    assert "main" not in store


def test_a_checkpoint_does_not_silently_lack_a_loader(store: Store) -> None:
    assert len(keys(store.loader("train", 25))) == 2  # and then dropped
    unsaved = store.loader("train", 25, name="")
    keys(unsaved)
    store.checkpoint(1)
    for _ in store.loader("train", 25):
        with pytest.raises(samplestore.InvalidError, match="no name"):
            store.checkpoint(2)


def test_data_and_run_state_in_separate_stores(path: Path, tmp_path: Path) -> None:
    for step in 0, 3:
        with samplestore.open(path, read_only=True) as data, samplestore.open(tmp_path / "state.db") as run:
            loader = run.loader(data.dataset("train"), 4, name="main")
            assert run.resume().step == loader.position.step == step
            keys(loader, 3)
            run.checkpoint(step + 3)


def test_blobs(store: Store, tmp_path: Path) -> None:
    large = np.random.default_rng(0).bytes(9 << 20)
    written = io.BytesIO()
    written.write(b"as torch.save leaves it")
    (tmp_path / "file").write_bytes(large)
    with (tmp_path / "file").open("rb") as file:
        checkpoint = store.checkpoint(1, {"bytes": large, "file": file, "buffer": written, "view": np.arange(2).data})
        with pytest.raises(samplestore.InvalidError, match="empty"):
            store.checkpoint(2, {"spent": file})
    assert checkpoint.blob("bytes") == checkpoint.blob("file") == large
    assert checkpoint.blob("buffer") == b"as torch.save leaves it"
    assert checkpoint.blob("view") == np.arange(2).tobytes()
    with pytest.raises(samplestore.NotFoundError):
        checkpoint.blob("model")
    with pytest.raises(samplestore.InvalidError, match="dict"):
        store.checkpoint(2, {"model": {"weight": 1}})


@pytest.mark.parametrize("error", [ConnectionResetError, KeyboardInterrupt])
def test_a_blob_that_fails_makes_no_checkpoint(store: Store, error: type[BaseException]) -> None:
    class Failing(io.BytesIO):
        def read(self, size: int | None = -1) -> bytes:
            if self.tell():
                raise error
            return super().read(size)

    with pytest.raises(error):
        store.checkpoint(1, {"model": Failing(b"the first half")})
    store.checkpoint(2)
    assert [checkpoint.step for checkpoint in store.checkpoints()] == [2]


def test_a_reservoir_resumes_with_its_contents_and_draws(path: Path) -> None:
    transition = np.dtype([("state", np.float32, (2, 3)), ("action", np.uint8), ("reward", np.float64)])
    stream = np.zeros(1000, transition)
    stream["reward"] = np.arange(1000)
    stream["state"] = np.arange(1000)[:, None, None]

    def go_on(replay: samplestore.Reservoir) -> list[Any]:
        replay.add_batch(stream[600:])
        return [replay.sample(32).data.tobytes(), replay.read_slots(range(100)).data.tobytes(), replay.stats]

    with samplestore.open(path) as store:
        replay = store.reservoir("replay", 100, seed=3, dtype=transition)
        replay.add_batch(stream[:599])
        replay.add((np.full((2, 3), 599), 0, 599))
        drawn = replay.sample(500).data
        np.testing.assert_array_equal(drawn["state"][:, 1, 2], drawn["reward"])
        assert drawn["reward"].max() > 100
        store.checkpoint(600)
        want = go_on(replay)
    with samplestore.open(path) as store:
        replay = store.reservoir("replay")
        assert (replay.schema.dtype, len(replay), replay.seen) == (transition, 100, 1000)
        store.resume()
        assert go_on(replay) == want
        with pytest.raises(samplestore.MismatchError):
            store.reservoir("replay", 100, seed=3, dtype=np.float32)


def test_reservoirs_of_bytes_and_lists(path: Path) -> None:
    with samplestore.open(path) as store:
        newest = store.reservoir("newest", 2, policy="newest")
        with pytest.raises(samplestore.NotFoundError, match="empty"):
            newest.sample(1)
        newest.add_batch([b"a", b"bb", b"ccc"])
        with pytest.raises(samplestore.InvalidError):
            newest.add_batch([b"d", "e"])
        assert newest.read_slots([0, 1]).data == [b"ccc", b"bb"]
        newest.resize(1)
        assert newest.sample(2).data == [b"ccc", b"ccc"]
        store.reservoir("lists", 5, dtype=np.float32, shape=-1).add_batch([[0.5], [1, 2]])
    assert storectl("export", path, "lists") == "[0.5]\n[1,2]\n"


def test_a_large_batch_is_added_whole(store: Store) -> None:
    rows = np.arange(3_000_000, dtype=np.int32).reshape(-1, 100)
    replay = store.reservoir("replay", len(rows), dtype=np.int32, shape=100)
    replay.add_batch(rows)
    replay.add_batch(rows[:0])
    np.testing.assert_array_equal(replay.read_slots(range(len(rows))).data, rows)


RECORD = np.dtype([("state", "f4", 2), ("action", "u1"), ("tag", "U2")])


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([([1, 2], 1.7, "a")], "1.7 does not fit"),
        ([([1, 2], 1, "abc")], "abc does not fit"),
        ([(1, 1, "a")], "field 'state' has shape"),
        ([5], "a tuple or a record"),
        (np.zeros(2, [("state", "f4"), ("action", "u1"), ("tag", "U2")]), "has shape"),
    ],
)
def test_no_field_is_changed_to_fit(store: Store, samples: Any, cause: str) -> None:
    replay = store.reservoir("replay", 10, dtype=RECORD)
    with pytest.raises(samplestore.InvalidError, match=cause):
        replay.add_batch(samples)
    assert replay.seen == 0


def test_records_in_any_form(store: Store) -> None:
    replay = store.reservoir("replay", 20, dtype=RECORD)
    tuples = [([1, 2], 3, "a"), (np.array([4.5, 5]), np.int64(6), "bc")]
    wide = np.array(tuples, [("state", ">f8", 2), ("action", ">i8"), ("tag", "U9")])
    forms = [tuples, iter(tuples), wide, list(wide), list(wide.astype(RECORD))]
    for samples in forms:
        replay.add_batch(samples)
    assert np.array_equal(replay.read_slots(range(10)).data, np.array(tuples * len(forms), RECORD))
