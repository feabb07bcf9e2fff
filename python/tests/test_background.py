"""Checkpoints in the background, interrupted calls, and copies of handles."""

import copy
import io
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import samplestore
from helpers import keys, python


def test_a_blob_is_copied_at_the_call(store):
    weights, file = bytearray(b"before"), io.BytesIO(b"file")
    pending = store.checkpoint(1, {"weights": weights, "file": file}, background=True)
    weights[:] = b"after!"
    file.close()
    assert (pending.result().blob("weights"), pending.result().blob("file")) == (b"before", b"file")


@pytest.mark.parametrize("call", ["checkpoint", "flush", "resume", "close"])
def test_a_failure_comes_once_at_the_next_call(store, call):
    store.checkpoint(1, {"model": b""}, background=True)
    with pytest.raises(samplestore.InvalidError, match="is empty"):
        getattr(store, call)()
    assert store.checkpoints() == []
    getattr(store, call)()


def test_a_failure_that_was_seen_is_not_raised_again(store):
    with pytest.raises(samplestore.InvalidError, match="is empty"):
        store.checkpoint(1, {"model": b""}, background=True).result()
    assert store.checkpoint(2).step == 2


def test_a_program_ends_after_its_checkpoint(path):
    code = (
        "import samplestore, sys; samplestore.open(sys.argv[1]).checkpoint(7, {'m': bytes(50 << 20)}, background=True)"
    )
    with python(code, path) as program:
        assert program.wait() == 0
    with samplestore.open(path) as store:
        assert store.resume().blobs == {"m": 50 << 20}


@pytest.mark.parametrize("interrupted", ["send", "receive"])
def test_an_interrupted_rollback_is_whole_or_nothing(store, monkeypatch, interrupted):
    loader, replay = store.loader("train", 1, name="main"), store.reservoir("replay", 100)
    for batch in loader:
        replay.add(b"sample")
        if batch.step == 4:
            good = store.checkpoint(5)
        if batch.step == 14:
            break

    def interrupt(*args):
        monkeypatch.undo()
        if interrupted == "receive":
            samplestore._connection.Connection.receive(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(samplestore._connection.Connection, interrupted, interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.rollback(good)
    assert loader.position.step == replay.seen == {"send": 15, "receive": 5}[interrupted]


def test_a_reservoir_is_passed_to_processes_but_never_copied(store):
    replay = store.reservoir("replay", 100)
    for save in pickle.dumps, copy.copy, copy.deepcopy:
        with pytest.raises(TypeError, match="none of its samples"):
            save(replay)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(replay.add, [b"by multiprocessing"])
    pickle.loads(pickle.dumps(replay.shared())).add(b"by any pickle")
    assert replay.seen == 2


def test_torch_does_not_save_a_handle(store):
    torch = pytest.importorskip("torch")
    for handle in store.dataset("train"), store.loader("train", 8), store.reservoir("replay", 9).shared():
        with pytest.raises(TypeError, match="none of its data"):
            torch.save({"state": handle}, io.BytesIO())
    torch.save(next(iter(store.loader("train", 8))), io.BytesIO())


def test_a_pickled_dataset_says_that_it_was_only_a_handle(path):
    with samplestore.open(path) as store:
        pickled = pickle.dumps(store.dataset("train"))
    with pytest.raises(samplestore.Error, match="is a handle"):
        pickle.loads(pickled).at(0)


def test_a_copy_of_a_loader_has_its_own_position(store):
    loader = store.loader("train", 8)
    first = keys(loader, 2)
    rest = keys(copy.deepcopy(loader))
    assert first + rest == keys(store.loader("train", 8))
    assert keys(loader) == rest
    with pytest.raises(TypeError, match="could not follow"):
        copy.copy(store.loader("train", 8, name="main"))


def test_a_push_and_a_backup_have_the_pending_checkpoint(store, tmp_path):
    store.checkpoint(1, {"model": bytes(20 << 20)}, background=True)
    store.push(tmp_path / "remote")
    store.checkpoint(2, {"model": bytes(20 << 20)}, background=True)
    store.backup(tmp_path / "2.db")
    samplestore.pull(tmp_path / "remote", tmp_path / "1.db")
    for step in 1, 2:
        with samplestore.open(tmp_path / f"{step}.db") as copied:
            assert copied.resume().step == step


@pytest.mark.parametrize("call", ["push", "backup"])
def test_a_copy_raises_a_failure_that_was_not_seen(store, tmp_path, call):
    store.checkpoint(1, {"model": b""}, background=True)
    with pytest.raises(samplestore.InvalidError, match="is empty"):
        getattr(store, call)(tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
    getattr(store, call)(tmp_path / "copy")


def test_checkpoints_go_on_beside_a_push(store, tmp_path):
    def checkpoint_in_another_thread(*_):
        trainer.submit(store.checkpoint, 2, {"model": b"two"}).result(timeout=30)

    store.checkpoint(1, {"model": b"one"}, background=True)
    with ThreadPoolExecutor() as trainer:
        store.push(tmp_path / "remote", progress=checkpoint_in_another_thread)
    assert store.checkpoints()[-1].step == 2


def test_a_pull_of_the_latest_says_what_it_sets_aside(store, tmp_path, caplog):
    store.resume()
    store.reservoir("replay", 9).add_batch([b"a", b"b"])
    store.flush()
    store.push(tmp_path / "remote")
    samplestore.pull(tmp_path / "remote", tmp_path / "next.db", checkpoint="latest")
    assert "{'replay': 2}" in caplog.text
