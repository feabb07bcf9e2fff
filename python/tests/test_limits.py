"""A job outlives cleaners of temporary files, and the limits that schedulers set."""

import multiprocessing
import shutil
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import samplestore
from helpers import python, unshared


def test_a_cleaner_takes_the_socket(path: Path, tmp_path: Path) -> None:
    with samplestore.open(path) as store:
        replay, folder = store.reservoir("replay", 10), Path(store._session.server.address).parent
        shutil.rmtree(folder)
        for batch in store.loader("train", 25, name="main"):
            store.checkpoint(batch.step + 1)
        (folder / "socket").unlink()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(replay.add, b"from a new worker").result()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert store.push(tmp_path / "remote").changed
    assert not folder.exists()
    with samplestore.open(path) as store:
        assert (store.checkpoints()[-1].step, store.reservoir("replay").seen) == (2, 1)


def test_a_missing_temporary_folder(path: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with samplestore.open(path) as store:
        assert "train" in store


@pytest.mark.parametrize("short", ["parent", "child"])
def test_a_job_that_runs_out_of_descriptors_can_save_and_go_on(path: Path, short: str) -> None:
    code = """
        import os, resource, sys, time, samplestore
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        store = samplestore.open(sys.argv[1])
        replay = store.reservoir("replay", 5)
        if sys.argv[2] == "parent":
            taken = [os.dup(0) for _ in range(30)]
        else:
            taken = [samplestore.open(f"{sys.argv[1]}{i}") for i in range(10)]
        loaders, loops = [store.loader("train", 1, name="", epochs=0) for _ in range(64)], []
        try:
            for loader in loaders:
                loops.append(iter(loader))
                next(loops[-1])
        except samplestore.Error as error:
            print(type(error).__name__, error)
        replay.add(b"kept")
        store.checkpoint(1, {"model": b"saved"})
        loops.clear()
        for _ in range(500):  # until the server has seen them end
            try:
                print(store.checkpoints()[-1].blob("model").decode(), len(list(store.loader("train", 25))))
                break
            except samplestore.Error:
                time.sleep(0.02)
    """
    refusal, after = python(code, path, short).communicate()[0].splitlines()
    assert refusal.startswith("Error cannot connect")
    assert ("too many open files in storectl" if short == "child" else "Too many open files") in refusal
    assert after == "saved 2"


@pytest.mark.parametrize("limit", [8 << 20, 1 << 30])
def test_a_limit_on_the_size_of_files(path: Path, limit: int) -> None:
    code = """
        import resource, sys, numpy as np, samplestore
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
        with samplestore.open(sys.argv[1]) as store:
            data = np.random.default_rng(0).random((64, 4096))
            batches = store.loader(store.write_dataset("d", data), 48, name="main", epochs=20)
            print(all(np.array_equal(batch.data, data[batch.rows]) for batch in batches))
            print(store.checkpoint(1, {"model": data.tobytes()}).blob("model") == data.tobytes())
    """
    assert python(code, path, limit).communicate()[0].split() == ["True", "True"]


def test_a_close_never_passes_for_saved_after_the_limit_on_size(path: Path) -> None:
    code = """
        import os, resource, sys, samplestore
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
        store = samplestore.open(sys.argv[1])
        store.loader("train", 5, name="main")
        store.reservoir("replay", 500).add_batch([os.urandom(4000) for _ in range(500)])
        for _ in range(2):
            try:
                store.close()
            except samplestore.Error as error:
                print("file too large" in str(error))
        store.abort()
    """
    assert python(code, path).communicate()[0].split() == ["True", "True"]


@pytest.mark.parametrize(("last_call", "saved"), [("close", "500 1"), ("abort", "0 0")])
def test_a_close_on_a_full_disk_can_be_repeated(tmp_path: Path, last_call: str, saved: str) -> None:
    code = """
        import os, pathlib, subprocess, sys, samplestore
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", sys.argv[1]], check=True)
        os.chdir(sys.argv[1])
        store = samplestore.open("run.db")
        next(iter(store.loader(store.write_dataset("d", [b"a", b"b"]), 1, name="main")))
        store.reservoir("replay", 500).add_batch([os.urandom(4000) for _ in range(500)])
        pathlib.Path("filler").write_bytes(bytes(7 << 20))
        for _ in range(2):
            try:
                store.close()
            except samplestore.Error as error:
                print("still open" in str(error))
        os.remove("filler")
        getattr(store, sys.argv[2])()
        with samplestore.open("run.db") as store:
            print(store.reservoir("replay", 500).seen, store.loader("d", 1, name="main").position.step)
    """
    command = [*unshared("--mount"), sys.executable, "-c", textwrap.dedent(code), tmp_path, last_call]
    assert subprocess.check_output(command, text=True).splitlines() == ["True", "True", saved]
