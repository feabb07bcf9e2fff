"""No ordinary order of calls loses work that was saved."""

import io
import multiprocessing
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import pytest

import samplestore
from helpers import keys, storectl
from samplestore import Store


def held(replay: samplestore.Reservoir) -> list[bytes]:
    return list(replay.read_slots(range(len(replay))).data)


def test_samples_that_resume_sets_aside_outlast_later_runs(path: Path, caplog: pytest.LogCaptureFixture) -> None:
    asides = []
    for run in range(8):
        with samplestore.open(path) as store:
            replay = store.reservoir("replay", 100)
            asides.append(store.resume().set_aside)
            replay.add_batch([bytes([run])] * 3)
    assert asides[0] is None
    assert caplog.text.count("{'replay': 3}, are set aside") == 7
    with samplestore.open(path) as store:
        for run, aside in enumerate(asides[1:]):
            assert (aside.samples, aside.steps) == ({"replay": 3}, {})
            store.rollback(aside.checkpoint)
            assert held(store.reservoir("replay")) == [bytes([run])] * 3


def test_preparation_survives_resume(path: Path) -> None:
    with samplestore.open(path) as store:
        store.reservoir("replay", 4).add(b"played")
        store.checkpoint(7, {"model": b"seven"})
    with samplestore.open(path) as store:
        store.reservoir("replay").resize(40)
    with samplestore.open(path) as store:
        demos = store.reservoir("demos", 9)
        demos.add_batch([b"a", b"b"])
        checkpoint = store.resume()
        assert (checkpoint.step, checkpoint.blob("model"), checkpoint.set_aside) == (7, b"seven", None)
        assert (held(demos), store.reservoir("replay").stats.capacity) == ([b"a", b"b"], 40)


def test_a_fill_on_top_of_training_needs_a_choice(path: Path) -> None:
    with samplestore.open(path) as store:
        store.checkpoint(1, {"model": b"one"})
        store.reservoir("replay", 4).add(b"trained")
    with samplestore.open(path) as store:
        replay = store.reservoir("replay")
        replay.add(b"filled")
        with pytest.raises(samplestore.MismatchError, match=r"roll back.*ahead"):
            store.resume()
        assert store.resume(ahead=True).blob("model") == b"one"
        assert held(replay) == [b"trained", b"filled"]


@pytest.mark.parametrize("batch", [5, 10])
@pytest.mark.parametrize("resume_first", [False, True])
def test_a_restart_works_on_either_side_of_resume(path: Path, batch: int, resume_first: bool) -> None:
    with samplestore.open(path) as store:
        keys(store.loader("train", 5, name="main"), 3)
        store.checkpoint(3, {"model": b"three"})
    with samplestore.open(path) as store:
        if resume_first:
            store.resume()
        loader = store.loader("train", batch, name="main", restart=True)
        if not resume_first:
            assert store.resume().blob("model") == b"three"
        first = next(iter(loader))
        assert (first.step, len(first)) == (0, batch)


def test_retention_is_the_stores(path: Path) -> None:
    for keep, want in (8, 8), (None, 8), (2, 2), (None, 2):
        with samplestore.open(path, keep=keep) as store:
            for step in range(9):
                store.checkpoint(step)
            assert store.keep == len(store.checkpoints()) == want
    assert "2" in storectl("checkpoints", "keep", path).split()


def add_episodes(replay: samplestore.Reservoir, actor: int) -> None:
    for episode in range(4):
        replay.add_batch(np.full((10, 1 << 19), 4 * actor + episode, np.uint8))


def test_a_batch_is_one_add_among_many_actors(path: Path) -> None:
    with samplestore.open(path, keep=-1) as store:
        replay = store.reservoir("replay", 120, dtype=np.uint8, shape=1 << 19)
        context = multiprocessing.get_context("fork")
        actors = [context.Process(target=add_episodes, args=(replay, actor)) for actor in range(3)]
        for actor in actors:
            actor.start()
        while any(actor.is_alive() for actor in actors):
            store.checkpoint(1)
        episodes = replay.read_slots(range(120)).data[:, 0].reshape(12, 10)
        assert sorted(episodes.tolist()) == [[episode] * 10 for episode in range(12)]
        for checkpoint in store.checkpoints()[:20]:
            store.rollback(checkpoint)
            assert replay.seen % 10 == 0


def test_a_batch_that_goes_in_pieces_is_whole_or_absent(store: Store, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("samplestore._reservoir._MAX_ADD_BODY", 10)
    monkeypatch.setattr("samplestore._arrow.PIECE_SIZE", 7)
    replay, samples = store.reservoir("replay", 50), [b"x" * size for size in range(20)]
    replay.add_batch(samples)
    monkeypatch.setattr("samplestore._arrow.byte_pieces", lambda data: (data[: 7 // n] for n in (1, 0)))
    with pytest.raises(ZeroDivisionError):
        replay.add_batch(samples)
    assert held(replay) == samples


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_file_that_is_written_again_is_saved_from_its_start(store: Store, tmp_path: Path, on_disk: bool) -> None:
    file: IO[bytes] = (tmp_path / "model").open("w+b") if on_disk else io.BytesIO()
    with file:
        for text in b"a long first model", b"another":
            file.seek(0)
            file.write(text)
            assert store.checkpoint(1, {"model": file}).blob("model").startswith(text)
        for weights in "long weights" * 100, "short":
            file.seek(0)
            with zipfile.ZipFile(file, "w") as archive:  # as torch.save writes
                archive.writestr("weights", weights)
            saved = store.checkpoint(2, {"model": file}).blob("model")
            assert zipfile.ZipFile(io.BytesIO(saved)).read("weights").decode() == weights


def append_in_fork(writer: samplestore.DatasetWriter) -> None:
    with pytest.raises(samplestore.InvalidError, match="process"), writer:
        writer.append(b"from a fork")


def test_a_fork_cannot_lose_appends_or_abort_its_parents(store: Store) -> None:
    with store.create_dataset("d") as writer:
        writer.extend([b"first"])
        fork = multiprocessing.get_context("fork").Process(target=append_in_fork, args=(writer,))
        fork.start()
        fork.join()
        writer.append(b"second")
    assert (fork.exitcode, [sequence.data for sequence in store.dataset("d")]) == (0, [b"first", b"second"])


@pytest.mark.parametrize(
    ("dtype", "exact"), [("f2", 1 << 11), ("f4", 1 << 24), ("f8", 1 << 53), ("c8", 1 << 24), ("f4", -(1 << 40))]
)
def test_an_integer_is_never_rounded(store: Store, dtype: str, exact: int) -> None:
    replay = store.reservoir("replay", 5, dtype=dtype, shape=2)
    replay.add([1, exact])
    with pytest.raises(samplestore.InvalidError, match=f"{exact + 1} does not fit"):
        replay.add([1, exact + 1])
    assert replay.read_slots([0]).data.tolist() == [[1, exact]]


def test_a_subset_reads_its_batches_rows(store: Store) -> None:
    odd = store.dataset("train").subset(rows=range(1, 50, 2))
    batch = next(iter(store.loader(odd, 6)))
    assert odd.read_rows(batch.rows).keys == batch.keys
    assert odd.read_indexes([0, 2]).keys == ["k1", "k5"]
    with pytest.raises(samplestore.NotFoundError, match="not in the subset"):
        odd.read_rows([2])


def test_a_loop_inside_a_loop_cannot_use_up_the_loader(store: samplestore.Store) -> None:
    loader = store.loader("train", 10, name="main")
    outer = iter(loader)
    next(outer)
    assert len(list(loader)) == 4
    with pytest.raises(samplestore.InvalidError, match="inside this one"):
        next(outer)

    outer = iter(loader)
    step = next(outer).step
    list(loader)
    loader.seek(step + 1)
    assert next(outer).step == step + 1
