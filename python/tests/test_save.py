"""samplestore.torch.save and load."""

import collections
import json
import os
import random
import subprocess
import threading

import numpy as np
import pytest

import samplestore
from helpers import keys

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
ours = pytest.importorskip("samplestore.torch")


class Box:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def new_run():
    model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout())
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [2, 9])
    return {"model": model, "optimiser": optimiser, "schedule": schedule}


def train(store, stop, background):
    run, loader = new_run(), store.loader("train", 8, epochs=2, name="main")
    step = ours.load(store, run)
    for batch in loader:
        noise = random.random() + np.random.normal()
        run["optimiser"].zero_grad()
        (run["model"](torch.from_numpy(batch.data).float()) - noise).square().mean().backward()
        run["optimiser"].step()
        run["schedule"].step()
        step += 1
        if step % 3 == 0:
            ours.save(store, step, run, background=background)
        if step == stop:
            break
    return run["model"].state_dict()


@pytest.mark.parametrize("background", [False, True])
def test_a_resumed_run_ends_as_one_that_never_stopped(store, path, tmp_path, background):
    def seeded(seed, store, stop):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        return train(store, stop, background)

    store.backup(tmp_path / "other.db")
    with samplestore.open(tmp_path / "other.db") as other:
        want = seeded(1, other, 14)
    seeded(1, store, 8)
    torch.testing.assert_close(seeded(2, store, 14), want, rtol=0, atol=0)


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, torch.Tensor):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert got.to(torch.complex128).tolist() == want.to(torch.complex128).tolist()
    else:
        assert repr(got) == repr(want)


@pytest.mark.parametrize("background", [False, True])
def test_values_keep_their_types(store, background):
    square = torch.arange(6.0).reshape(2, 3)
    values = [
        None, 2**70, float("inf"), "é\ud800", b"\0", 1j, (1, [2]), {3: {"tensor": 4}}, {5}, collections.Counter([1]),
        collections.deque([1], 3), torch.Size([2]), torch.float16, torch.device("cpu"),
        np.float64(0.1), np.bool_(True), np.array(3), np.arange(6, dtype=np.uint16).reshape(2, 3).T,
        square, square.T, square[:, 1], torch.tensor(7), torch.empty(0, 2), torch.ones(1).expand(3),
        torch.tensor([True]), square.bfloat16(), square.to(torch.float8_e4m3fn), (square * 1j).conj(),
        square.to(torch.complex128),
    ]  # fmt: skip
    ours.save(store, 1, {"box": Box(values)}, background=background)
    box = Box()
    assert ours.load(store, {"box": box}) == 1
    for got, want in zip(box.state, values, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("background", [False, True])
def test_large_tensors_keep_their_layout(store, background):
    images = torch.rand(2, 3, 700, 700).to(memory_format=torch.channels_last)
    state = {"images": images, "flat": torch.rand(3_000_001), "small": [torch.rand(50_000) for _ in range(30)]}
    ours.save(store, 1, {"box": Box(state)}, background=background)
    box = Box()
    ours.load(store, {"box": box})
    torch.testing.assert_close(box.state, state, rtol=0, atol=0, check_stride=True)


def test_generators_of_ones_own(store):
    own = {"torch": torch.Generator(), "numpy": np.random.default_rng(), "python": random.Random()}

    def draw():
        return torch.rand((), generator=own["torch"]).item(), own["numpy"].random(), own["python"].random()

    ours.save(store, 1, own)
    want = draw()
    ours.load(store, own)
    assert draw() == want


def test_another_ranks_generators_are_not_taken(store, monkeypatch):
    checkpoint = ours.save(store, 1, {})
    of_rank_0 = random.random()
    monkeypatch.setenv("RANK", "1"), monkeypatch.setenv("WORLD_SIZE", "2")
    ours.load(checkpoint, {})
    assert random.random() != of_rank_0


def test_safetensors_reads_a_blob(store, path, tmp_path):
    def tied():
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3).half(), torch.nn.Linear(3, 3))
        model[2].weight = model[0].weight
        return model

    model, other = tied(), tied()
    ours.save(store, 1, {"model": model})
    with (tmp_path / "model.safetensors").open("wb") as file:
        subprocess.run([os.environ["SAMPLESTORE_STORECTL"], "blob", path, "model"], stdout=file, check=True)
    assert "2.weight" not in safetensors.load_file(tmp_path / "model.safetensors")
    safetensors.load_model(other, tmp_path / "model.safetensors")
    torch.testing.assert_close(other.state_dict(), model.state_dict())


def test_unchanged_tensors_are_not_written_again(store, tmp_path):
    state = {f"{kind}{i}": torch.rand(size) for i in range(8) for kind, size in [("frozen", 1 << 19), ("adapter", 99)]}
    ours.save(store, 9, {"box": Box(state | {"steps": 9})})
    store.push(tmp_path / "remote")
    for i in range(8):
        state[f"adapter{i}"] += 1
    ours.save(store, 10, {"box": Box(state | {"steps": 10})})
    assert store.push(tmp_path / "remote").bytes < 1 << 20


def test_a_background_save_is_of_the_instant_of_the_call(store, monkeypatch):
    loader, replay = store.loader("train", 8, name="main"), store.reservoir("replay", 100)
    box, may_send = Box(torch.zeros(3)), threading.Event()
    send = samplestore._server._send_piece
    monkeypatch.setattr(samplestore._server, "_send_piece", lambda *args: may_send.wait() and send(*args))
    keys(loader, 2)
    pending = ours.save(store, 2, {"box": box}, background=True)
    keys(loader, 3), replay.add(b"later"), box.state.add_(1)
    assert not pending.done()
    may_send.set()
    assert ours.load(store, {"box": box}) == pending.result().step == 2
    assert (loader.position.step, replay.seen, box.state.tolist()) == (2, 0, [0, 0, 0])


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ({"box": Box({"a": [print]})}, r"'box': a\.0 is a builtin"),
        ({"box": Box({"a": torch.eye(2).to_sparse()})}, "not a dense tensor"),
        ({"model": {"weight": torch.ones(1)}}, "give the object itself"),
        (torch.nn.ReLU(), "needs a name"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(store, objects, message):
    with pytest.raises(samplestore.InvalidError, match=message):
        ours.save(store, 1, objects)
    assert store.checkpoints() == []


def test_a_checkpoint_that_lacks_an_object_is_no_first_run(store):
    store.checkpoint(5, {"model": b"weights"})
    with pytest.raises(samplestore.NotFoundError, match="not made by"):
        ours.load(store, {"model": Box()})
    ours.save(store, 6, {"model": Box(1)})
    with pytest.raises(samplestore.NotFoundError, match=r"no 'optimiser'; it has \['model'\]"):
        ours.load(store, {"model": Box(), "optimiser": Box()})


def test_a_mangled_index_is_an_error_or_plain_data(store):
    good = ours.save(
        store, 1, {"box": Box({"w": torch.ones(2, 2), "rest": (np.ones(1), torch.int8, b"a")})}, name="good"
    )
    blobs = {name: good.blob(name) for name in good.blobs}
    junk, draws, refused = [None, -1, 2**62, "eval", [], [2**40] * 2, {}, {"tensor": "x"}], random.Random(0), 0
    for _ in range(150):
        index = json.loads(blobs["torch.json"])
        parent, key = index["objects"], "box"
        while isinstance(node := parent[key], dict | list) and node and draws.random() < 0.85:
            parent, key = node, draws.choice(list(node) if isinstance(node, dict) else range(len(node)))
        parent[key] = draws.choice(junk)
        box = Box("untouched")
        try:
            ours.load(store.checkpoint(2, blobs | {"torch.json": json.dumps(index).encode()}), {"box": box})
        except samplestore.CorruptError:
            refused += 1
            assert box.state == "untouched"
    assert refused > 75
