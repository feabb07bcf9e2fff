import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import samplestore
from helpers import ROOT, is_running, keys, offline, wait_until

torch = pytest.importorskip("torch")

EXAMPLE = ROOT / "examples/ddp"
EPOCHS = 5


def run_ranks(folder: Path, ranks: int, kill_after: int | None = None) -> dict[int, list[str]]:
    """Returns the keys of each step that all ranks took. After a step, it kills torchrun and every rank."""
    trace = folder / f"trace{ranks}"
    trace.mkdir()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, f"--nproc-per-node={ranks}", EXAMPLE / "train.py", "data.db", "run.db", "--trace", trace]
    with subprocess.Popen(offline(command), cwd=folder, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline().startswith("starting")
        workers = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        assert len(workers) == ranks
        if kill_after is None:
            job.communicate()
            assert job.returncode == 0
        else:
            last = trace / f"rank{ranks - 1}.jsonl"
            wait_until(lambda: last.exists() and f'"step": {kill_after},' in last.read_text(), 120)
            for pid in *map(int, workers), job.pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not any(is_running(int(pid)) for pid in workers))
    shares = defaultdict(list)
    for rank in range(ranks):
        for line in map(json.loads, (trace / f"rank{rank}.jsonl").read_text().splitlines()):
            shares[line["step"]].append(line["keys"])
    return {step: [key for share in got for key in share] for step, got in shares.items() if len(got) == ranks}


def trained_alone(loader: samplestore.Loader) -> dict[str, torch.Tensor]:
    torch.manual_seed(7)
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for batch in loader:
        optimiser.zero_grad()
        scores = model(torch.from_numpy(batch.data))
        torch.nn.functional.cross_entropy(scores, torch.from_numpy(batch.class_ids)).backward()
        optimiser.step()
    return model.state_dict()


def test_killed_on_two_ranks_and_resumed_on_three_then_one(tmp_path: Path) -> None:
    subprocess.run([sys.executable, EXAMPLE / "prepare.py", "data.db"], cwd=tmp_path, check=True)
    with samplestore.open(tmp_path / "data.db", read_only=True) as data:
        want = keys(data.loader("train", 64, seed=7, epochs=EPOCHS))
        weights = trained_alone(data.loader("train", 64, seed=7, epochs=EPOCHS))
    assert len(want[129]) == 2, "so that one of three ranks has no row"

    runs = [run_ranks(tmp_path, 2, kill_after=23), run_ranks(tmp_path, 3, kill_after=143), run_ranks(tmp_path, 1)]
    assert 0 == min(runs[0]) < min(runs[1]) < min(runs[2])
    assert {step for run in runs for step in run} == set(range(len(want)))
    for run in runs:
        assert run == {step: want[step] for step in run}
    with samplestore.open(tmp_path / "run.db") as run:
        final = run.resume()
        assert final.step == len(want)
        torch.testing.assert_close(torch.load(io.BytesIO(final.blob("trained")))["model"], weights, atol=1e-3, rtol=0)
