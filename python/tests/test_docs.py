"""Runs every snippet of the pages on Python, frameworks and many ranks, but those that test_install.py does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import samplestore
from helpers import offline, snippets, storectl

pytest.importorskip("torch")
pytest.importorskip("torchdata")


def test_the_python_page(tmp_path: Path) -> None:
    (tmp_path / "page.py").write_text("\n".join(snippets("python.md", "python")))
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)


def test_the_distributed_page_on_two_nodes(tmp_path: Path) -> None:
    """The page's Python is the trainer. Rank 1's own store is a checkpoint ahead, and the run is in the remote."""
    push, start = snippets("distributed.md", "sh")
    (tmp_path / "start.sh").write_text(start)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/storectl").symlink_to(os.environ["SAMPLESTORE_STORECTL"])
    search = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    remote = tmp_path / "remote"
    remote.mkdir()
    environment = {**os.environ, "PATH": search, "URL": str(remote), "PUSH_SECONDS": "1"}
    environment |= {"NODES": "2", "RANKS": "1", "HEAD": "127.0.0.1"}

    with samplestore.open(tmp_path / "data.db") as data, samplestore.open(tmp_path / "run.db") as run:
        run.loader(data.write_dataset("train", np.arange(4000)), 64, seed=7, name="main").seek(60)
        run.checkpoint(60, {"model": b"from the last machine"})
    subprocess.run(["sh", "-e", "-c", push], cwd=tmp_path, env=environment, check=True)
    storectl("push", tmp_path / "run.db", remote / "run")
    for node in range(2):
        lane = tmp_path / f"node{node}/lane{node}"
        lane.mkdir(parents=True)
        for name in "a.db", "b.db":
            shutil.copy(tmp_path / "data.db", lane / name)
        (lane.parent / "train.py").write_text("\n".join([*snippets("distributed.md", "python"), "dist.barrier()"]))
        with samplestore.open(lane.parent / f"rank{node}.db") as own:
            for step in range(1, node + 2):
                own.reservoir("replay", 100_000, seed=7, stream=node).add(b"sample")
                own.checkpoint(step)

    both = "(cd node1 && NODE=1 sh ../start.sh) & (cd node0 && NODE=0 sh ../start.sh) && wait $!"
    subprocess.run(offline(["sh", "-c", both]), cwd=tmp_path, env=environment, check=True, timeout=300)

    storectl("pull", remote / "run", tmp_path / "next.db")
    with samplestore.open(tmp_path / "next.db") as run, samplestore.open(tmp_path / "node1/rank1.db") as own:
        assert [checkpoint.step for checkpoint in run.checkpoints()] == [60, 100]
        assert run.resume().blob("model") == b"from the last machine"
        assert (own.resume().step, own.reservoir("replay").seen) == (1, 1)


def test_the_frameworks_page(tmp_path: Path) -> None:
    """The second run resumes each example from its checkpoint."""
    for framework in "accelerate", "lightning", "transformers", "trl":
        pytest.importorskip(framework)
    (tmp_path / "page.py").write_text("\n".join(snippets("frameworks.md", "python")))
    for _ in range(2):
        subprocess.run(offline([sys.executable, "page.py"]), cwd=tmp_path, check=True)
