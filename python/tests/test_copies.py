import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

import samplestore
from helpers import keys, storectl
from samplestore import Store


def test_a_run_resumes_from_what_was_pushed(store: Store, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)  # after the server has started
    with pytest.raises(samplestore.NotFoundError):
        samplestore.pull("remote", "next.db")
    loader = store.loader("train", 8, name="main")
    keys(loader, 3)
    store.checkpoint(3, {"model": b"weights"})
    rest, told = keys(loader), []
    assert store.push("remote", prune=True, progress=lambda *now: told.append(now)).changed
    assert told[-1][0] == told[-1][1] > 0
    assert not store.push(tmp_path / "remote").changed

    assert samplestore.pull("remote", "next.db").blocks > 0
    with samplestore.open("next.db") as pulled:
        assert pulled.resume().blob("model") == b"weights"
        assert keys(pulled.loader("train", 8, name="main")) == rest
        pulled.checkpoint(7)
    assert samplestore.pull("remote", "next.db").ahead


@pytest.mark.parametrize(
    ("part", "names", "steps"),
    [
        ({"datasets": True}, "other train", []),
        ({"only": "other"}, "other", []),
        ({"checkpoint": 1}, "other train", [5]),
    ],
)
def test_a_part_is_pulled(store: Store, tmp_path: Path, part: dict, names: str, steps: list[int]) -> None:
    store.write_dataset("other", [b"x"])
    store.checkpoint(5)
    store.checkpoint(6)
    store.push(tmp_path / "remote")
    samplestore.pull(tmp_path / "remote", tmp_path / "part.db", **part)
    with samplestore.open(tmp_path / "part.db") as pulled:
        assert [entry.name for entry in pulled.list()] == names.split()
        assert [checkpoint.step for checkpoint in pulled.checkpoints()] == steps


def test_a_checkpoint_is_pulled_by_its_object(store: Store, tmp_path: Path) -> None:
    first = store.checkpoint(10)
    store.checkpoint(20)
    store.push(tmp_path / "remote")
    samplestore.pull(tmp_path / "remote", tmp_path / "next.db", checkpoint=first)
    with samplestore.open(tmp_path / "next.db") as pulled:
        assert pulled.resume().step == 10


def test_other_work_is_not_overwritten(store: Store, tmp_path: Path) -> None:
    remote = tmp_path / "remote"
    store.push(remote)
    with samplestore.open(tmp_path / "other.db") as other:
        other.write_dataset("mine", [b"x"])
        with pytest.raises(samplestore.ConflictError):
            other.push(remote)
    with pytest.raises(samplestore.ConflictError):
        samplestore.pull(remote, tmp_path / "other.db")
    assert samplestore.pull(remote, tmp_path / "other.db", force=True).changed


def test_a_mistyped_place_is_refused(store: Store, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for call in (
        lambda: store.push(Path("s3://bucket/job")),  # which has lost a slash
        lambda: store.push(""),
        lambda: store.backup("s3://bucket/job"),
        lambda: samplestore.pull("remote", "s3://bucket/job"),
        lambda: samplestore.pull("remote", "part.db", only=[]),
    ):
        with pytest.raises(samplestore.InvalidError):
            call()
    assert not Path("s3:").exists()


Serve = Callable[[Callable[[BaseHTTPRequestHandler], None]], None]


@pytest.fixture
def serve_s3(monkeypatch: pytest.MonkeyPatch) -> Iterator[Serve]:
    """Gives a function that starts a mock on loopback. Until then the endpoint is one that a remote refuses."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": "none", "EC2_METADATA_DISABLED": "true", "REGION": "test"}
    settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in (settings | {"ACCESS_KEY_ID": "early", "SECRET_ACCESS_KEY": "test"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as service:

        def serve(answer: Callable[[BaseHTTPRequestHandler], None]) -> None:
            service.RequestHandlerClass = type("Handler", (BaseHTTPRequestHandler,), {"do_GET": answer})
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{service.server_port}")

        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        yield serve
        service.shutdown()


def test_settings_made_after_the_server_started(serve_s3: Serve, path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    signatures = []

    def refuse(request: BaseHTTPRequestHandler) -> None:
        signatures.append(request.headers["Authorization"])
        request.send_error(403)

    monkeypatch.setattr("samplestore._server._child", None)
    with samplestore.open(path) as store:
        serve_s3(refuse)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "late")
        with pytest.raises(samplestore.Error):
            store.push("s3://bucket/job")
    assert "Credential=late/" in signatures[0]


def test_ctrl_c_stops_a_push_that_waits_for_the_service(serve_s3: Serve, store: Store) -> None:
    hung_up = threading.Event()
    caller = threading.get_ident()

    def stall(request: BaseHTTPRequestHandler) -> None:
        signal.pthread_kill(caller, signal.SIGINT)
        request.rfile.read()
        hung_up.set()

    serve_s3(stall)
    with pytest.raises(KeyboardInterrupt):
        store.push("s3://bucket/job")
    assert hung_up.wait(30)


def test_a_page_that_is_no_listing_is_no_first_run(serve_s3: Serve, tmp_path: Path) -> None:
    def sign_in(request: BaseHTTPRequestHandler) -> None:
        request.send_response(200)
        request.end_headers()
        request.wfile.write(b"<html>Sign in</html>")

    serve_s3(sign_in)
    with pytest.raises(samplestore.Error, match="not a listing") as raised:
        samplestore.pull("s3://bucket/job", tmp_path / "next.db")
    assert not isinstance(raised.value, samplestore.NotFoundError)


def test_a_damaged_remote_is_repaired(store: Store, tmp_path: Path) -> None:
    remote = tmp_path / "remote"
    store.push(remote)
    shutil.rmtree(remote / "data")
    with pytest.raises(samplestore.CorruptError):
        samplestore.pull(remote, tmp_path / "next.db")
    store.push(remote, resend=True, force=True)
    assert samplestore.pull(remote, tmp_path / "next.db").changed


def test_a_store_whose_file_is_gone_saves_nothing_and_can_be_copied(path: Path, tmp_path: Path) -> None:
    store = samplestore.open(path)
    store.checkpoint(1, {"model": b"saved"})
    path.unlink()
    with pytest.raises(samplestore.ChangedError, match="removed"):
        store.checkpoint(2, {"model": b"refused"})
    store.backup(tmp_path / "rescued.db")
    with pytest.raises(samplestore.ChangedError):
        store.close()
    with samplestore.open(tmp_path / "rescued.db") as rescued:
        assert rescued.resume().blob("model") == b"saved"


def test_training_goes_on_during_a_push(store: Store, tmp_path: Path) -> None:
    store.checkpoint(1)
    pushing, trained = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        push = pool.submit(store.push, tmp_path / "remote", progress=lambda *_: (pushing.set(), trained.wait(20)))
        assert pushing.wait(20)
        store.checkpoint(2)
        assert not push.done()
        trained.set()
        push.result()
    samplestore.pull(tmp_path / "remote", tmp_path / "next.db")
    with samplestore.open(tmp_path / "next.db") as pulled:
        assert pulled.resume().step == 1


def test_backup(store: Store, tmp_path: Path) -> None:
    store.checkpoint(7)
    store.backup(tmp_path / "copy.db")
    with samplestore.open(tmp_path / "copy.db") as copy:
        assert (copy.resume().step, copy.dataset("train").get("k3").label) == (7, "3")
    with pytest.raises(samplestore.ExistsError):
        store.backup(tmp_path / "copy.db")


def test_verify_names_the_damage(tmp_path: Path) -> None:
    path = tmp_path / "damaged"
    with samplestore.open(path) as store:
        store.write_dataset("d", [b"record %03d" % i for i in range(100)])
        samplestore.verify(path)
    path.write_bytes(path.read_bytes().replace(b"record 042", b"record 0!2"))
    with pytest.raises(samplestore.CorruptError, match=r'"d".*42'):
        samplestore.verify(path)
    with pytest.raises(samplestore.NotFoundError):
        samplestore.verify(tmp_path / "missing")


def test_reservoirs_of_two_stores_are_merged(store: Store, tmp_path: Path) -> None:
    with samplestore.open(tmp_path / "rank1.db") as other:
        inputs = [s.reservoir("replay", 200, stream=rank, dtype=np.int64) for rank, s in enumerate([store, other])]
        inputs[0].add_batch(np.zeros(1000, int))
        inputs[1].add_batch(np.ones(9000, int))
        merged = store.merge_reservoirs("all", ["replay", inputs[1]], 100)
        with pytest.raises(samplestore.InvalidError, match="stream"):
            store.merge_reservoirs("twice", [inputs[0], inputs[0]])
    assert (len(merged), merged.seen) == (100, 10_000)
    assert 75 < merged.read_slots(range(100)).data.sum() < 100


def test_storectl_shows_the_samples_of_a_running_job(store: Store) -> None:
    transition = np.dtype([("state", np.float32, 2), ("action", np.int64), ("done", bool)])
    store.reservoir("steps", 1, dtype=transition).add(([0.5, 2], -3, True))
    store.reservoir("frames", 1, dtype=np.float16, shape=(2, 1)).add([[1], [0.25]])
    store.flush()
    for name, shown in [("steps", '{"state":[0.5,2],"action":-3,"done":true}'), ("frames", "[[1],[0.25]]")]:
        assert storectl("export", store.path, name) == shown + "\n"


def test_an_interrupted_push_publishes_nothing(store: Store, tmp_path: Path) -> None:
    def interrupt(*_: int) -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.push(tmp_path / "remote", progress=interrupt)
    time.sleep(0.3)  # in which a push that went on would finish
    with pytest.raises(samplestore.NotFoundError):
        samplestore.pull(tmp_path / "remote", tmp_path / "next.db")
    assert store.push(tmp_path / "remote").changed
