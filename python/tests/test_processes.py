import gc
import multiprocessing
import os
import signal
import stat
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

import samplestore
from helpers import is_running, keys, python, wait_until
from samplestore import Store


def child_of(store: Store) -> int:
    return store._session._child.process.pid


def test_errors_mirror_the_stores(store: Store, path: Path, tmp_path: Path) -> None:
    (tmp_path / "text").write_text("not a store" * 1000)
    keys(store.loader("train", 5, name="main"), 1)
    store.checkpoint(1)
    with samplestore.open(path, read_only=True) as reader:
        calls = {
            samplestore.NotFoundError: lambda: samplestore.open(tmp_path / "missing.db", read_only=True),
            samplestore.ExistsError: lambda: store.create_dataset("train"),
            samplestore.InvalidError: lambda: store.reservoir("replay", -1),
            samplestore.InUseError: lambda: store.remove("train"),
            samplestore.LockedError: lambda: samplestore.open(path, lock_timeout=0.01),
            samplestore.ReadOnlyError: lambda: reader.write_dataset("d", [b"x"]),
            samplestore.CorruptError: lambda: samplestore.open(tmp_path / "text"),
        }
        for error, call in calls.items():
            with pytest.raises(error):
                call()
    assert not (tmp_path / "missing.db").exists()


@pytest.mark.parametrize("another_is_open", [False, True])
def test_handles_end_with_their_store(path: Path, tmp_path: Path, another_is_open: bool) -> None:
    other = samplestore.open(tmp_path / "other.db") if another_is_open else None
    with samplestore.open(path) as store:
        train, batches = store.dataset("train"), iter(store.loader("train", 1))
        keys(batches, 10)
    for call in lambda: train.get("k1"), lambda: next(batches), store.resume, lambda: store.dataset("train"):
        with pytest.raises(samplestore.ClosedError):
            call()
    store.close()
    assert is_running(child_of(store)) == another_is_open
    if other:
        other.close()


def test_a_store_stays_open_while_anything_from_it_is_held(path: Path) -> None:
    loader = samplestore.open(path).loader("train", 5, name="main")
    gc.collect()
    assert len(keys(loader, 3)) == 3
    del loader
    with samplestore.open(path) as store:
        assert store.loader("train", 5, name="main").position.step == 3


def test_the_childs_death_is_an_exception(path: Path) -> None:
    store = samplestore.open(path)
    batches = iter(store.loader("train", 1, name="main", epochs=0))
    held = next(batches)
    store.checkpoint(1)
    os.kill(child_of(store), signal.SIGKILL)
    for call in lambda: list(batches), store.flush, store.close:
        with pytest.raises(samplestore.ServerError, match="killed by signal 9"):
            call()
    assert held.data[0, 0] == held.rows[0]
    assert not Path(store._session.server.address).parent.exists()
    with samplestore.open(path) as store:
        assert store.resume().step == 1


def test_a_missing_binary_is_an_exception(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SAMPLESTORE_STORECTL", str(tmp_path / "storectl"))
    with pytest.raises(samplestore.ServerError, match="cannot start"):
        samplestore.open(tmp_path / "run.db")


def test_the_child_ends_with_its_parent_though_a_fork_lives(path: Path) -> None:
    program = """
        import os, sys, samplestore
        store = samplestore.open(sys.argv[1])
        store.reservoir("replay", 5).add(b"never saved")
        if os.fork():
            print(store._session._child.process.pid, store._session.server.address, flush=True)
        sys.stdin.read()
    """
    with python(program, path) as parent:
        child, address = parent.stdout.readline().split()
        parent.kill()
        wait_until(lambda: not is_running(int(child)))
    assert not Path(address).parent.exists()
    with samplestore.open(path) as store:
        assert "replay" not in store


def test_a_program_that_ends_without_closing_saves(path: Path) -> None:
    program = """
        import sys, samplestore
        batches = iter(samplestore.open(sys.argv[1]).loader("train", 5, name="main"))
        next(batches)
        print("torch" in sys.modules, "pandas" in sys.modules)
    """
    with python(program, path) as process:
        assert process.communicate()[0] == "False False\n"
    with samplestore.open(path) as store:
        assert store.loader("train", 5, name="main").position.step == 1


def test_a_trainer_can_checkpoint_after_a_signal_to_all_its_processes(store: Store) -> None:
    for sent in signal.SIGTERM, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
        os.kill(child_of(store), sent)
        store.checkpoint(1)


def test_a_fork_in_the_middle_of_a_loop(path: Path) -> None:
    program = """
        import os, sys, samplestore
        with samplestore.open(sys.argv[1]) as store:
            want = [batch.keys for batch in store.loader("train", 1, epochs=20)]
            got = []
            for batch in store.loader("train", 1, epochs=20, name="main"):
                got.append(batch.keys)
                if batch.step == 5:
                    fork = os.fork()
            assert got == want
            if not fork:
                try:
                    store.checkpoint(1)
                except samplestore.InvalidError:
                    sys.exit(7)  # through the with statement, and the handlers at exit
            print(os.waitstatus_to_exitcode(os.wait()[1]), store.dataset("train").get("k3").label)
    """
    with python(program, path) as process:
        assert process.communicate()[0] == "7 3\n"


def test_a_batch_outlasts_its_parents_use_of_the_memory(path: Path) -> None:
    program = """
        import os, sys, numpy, samplestore
        with samplestore.open(sys.argv[1]) as store:
            data = numpy.random.default_rng(0).random((400, 4096))
            done, tell = os.pipe()
            for batch in store.loader(store.write_dataset("d", data), 32, epochs=5):
                assert numpy.array_equal(batch.data, data[batch.rows])
                if batch.step == 20:
                    rows = batch.rows
                    if not os.fork():
                        os.read(done, 1)
                        os._exit(0 if numpy.array_equal(batch.data, data[rows]) else 1)
            os.write(tell, b".")
            print(os.wait()[1])
    """
    with python(program, path) as process:
        assert process.communicate()[0] == "0\n"


def add_labels(replay: samplestore.Reservoir, train: samplestore.Dataset) -> None:
    replay.add_batch([sequence.label.encode() for sequence in train])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_can_read_and_add(store: Store, method: str) -> None:
    replay, train = store.reservoir("replay", 1000), store.dataset("train")
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        list(pool.map(add_labels, [replay] * 4, [train] * 4))
    assert sorted(replay.read_slots(range(replay.seen)).data) == sorted([b"0", b"1", b"2", b"3", b"4"] * 40)


def test_threads(store: Store) -> None:
    train = store.dataset("train")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda i: train.get(f"k{i % 50}").data[0], range(500))) == [i % 50 for i in range(500)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_channel_is_private_and_leaks_nothing(store: Store) -> None:
    assert stat.S_IMODE(Path(store._session.server.address).parent.stat().st_mode) == 0o700
    assert "memfd:samplestore" in Path("/proc/self/maps").read_text(), "or batches would be written to the disk"
    folders = [Path(f"/proc/{pid}/fd") for pid in (child_of(store), os.getpid())]
    before = [len(list(folder.iterdir())) for folder in folders]
    loader = store.loader("train", 1, epochs=0)
    assert [next(iter(loader)).step for _ in range(100)] == list(range(100))
    wait_until(lambda: all(len(list(folder.iterdir())) <= count for folder, count in zip(folders, before, strict=True)))


def test_a_long_temporary_folder(path: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / ("x" * 120)))
    with samplestore.open(path) as store:
        assert "train" in store


def test_a_handler_that_interrupts_a_checkpoint_does_not_hang(path: Path) -> None:
    code = """
        import signal, sys, samplestore
        store = samplestore.open(sys.argv[1])
        def handler(*_):
            for call in store.checkpoint, store.close:
                try:
                    call()
                except samplestore.InvalidError:
                    print("refused")
        class Blob:
            pieces = [b"", b"model"]
            def read(self, _):
                if len(self.pieces) == 2:
                    signal.raise_signal(signal.SIGTERM)
                return self.pieces.pop()
        signal.signal(signal.SIGTERM, handler)
        signal.alarm(20)
        print(store.checkpoint(1, {"model": Blob()}).blob("model").decode(), store.checkpoint(2).step)
    """
    assert python(code, path).communicate()[0].split() == ["refused", "refused", "model", "2"]


def test_a_forks_changes_to_a_batch_are_its_own(path: Path) -> None:
    code = """
        import os, sys, numpy as np, samplestore
        with samplestore.open(sys.argv[1]) as store:
            ones = store.write_dataset("ones", np.ones((20, 1 << 20), np.uint8))
            held = [batch.data for batch in store.loader(ones, 1)]
            if not os.fork():
                for data in held:
                    data += 1
                print(all((data == 2).all() for data in held), flush=True)
                os._exit(0)
            os.wait()
            print(all((data == 1).all() for data in held))
    """
    assert python(code, path).communicate()[0].split() == ["True", "True"]


def test_zero_does_not_stand_for_a_default(store: Store, path: Path) -> None:
    with pytest.raises(samplestore.InvalidError, match="keep"):
        samplestore.open(path, keep=0)
    closer = threading.Timer(0.6, store.close)
    closer.start()
    with pytest.raises(samplestore.LockedError):
        samplestore.open(path, lock_timeout=0)
    closer.join()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_limit_on_address_space(path: Path) -> None:
    """Cluster schedulers set one. Each of these loops has a connection of its own."""
    code = """
        import resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
        import samplestore
        with samplestore.open(sys.argv[1]) as store:
            loops = [iter(store.loader("train", 1)) for _ in range(8)]
            print(sum(len(next(loop)) for loop in loops))
    """
    assert python(code, path).communicate()[0] == "8\n"
