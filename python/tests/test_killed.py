"""Kills killable.py under each framework on 2 ranks, and resumes it on 2 and on 1."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import samplestore
from helpers import offline

torch = pytest.importorskip("torch")
killable = pytest.importorskip("killable")


def launch(folder, framework, ranks, *runs):
    """Lightning starts its ranks by itself."""
    command = [killable.__file__, framework, str(ranks), *runs]
    if ranks > 1 and framework != "lightning":
        command = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", *command]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    with (folder / "log").open("w") as log:
        job = subprocess.Popen(
            offline([sys.executable, *command]), cwd=folder, env=environment, stdout=log, stderr=log, process_group=0
        )
    try:
        return job.wait(600), (folder / "log").read_text()
    finally:
        subprocess.run(["kill", "-KILL", "--", f"-{job.pid}"], capture_output=True)  # a dead rank's workers


def take_rows(folder):
    """Returns the set of rows in each batch, and removes the logs."""
    logs = sorted(folder.glob("rows*.jsonl"))
    shares = [map(json.loads, log.read_text().splitlines()) for log in logs]
    for log in logs:
        log.unlink()
    return [set().union(*batch) for batch in zip(*shares, strict=False)]


@pytest.mark.parametrize("framework", ["trainer", "trl", "accelerate", "lightning"])
def test_a_killed_run_ends_with_the_same_weights(tmp_path, framework):
    pytest.importorskip({"trainer": "accelerate"}.get(framework, framework))
    killable.write_data(tmp_path / "data.db")
    with samplestore.open(tmp_path / "data.db") as store:
        want = [set(b.rows.tolist()) for b in store.loader("tokens", killable.BATCH, seed=7, epochs=killable.EPOCHS)]

    status, log = launch(tmp_path, framework, 2, "whole", "killed")
    assert status != 0
    assert take_rows(tmp_path / "whole") == want, log
    assert take_rows(tmp_path / "killed") == want[: killable.FATAL_BATCH - 1], log

    for ranks in 2, 1:
        folder = shutil.copytree(tmp_path / "killed", tmp_path / f"on{ranks}")
        status, log = launch(tmp_path, framework, ranks, folder.name)
        assert status == 0, log
        assert take_rows(folder) == want[12:]
    resumed, whole = (torch.load(tmp_path / run / "weights.pt") for run in ("on2", "whole"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert not torch.equal(whole["lm_head.weight"], killable.new_model().lm_head.weight)
