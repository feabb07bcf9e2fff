import multiprocessing
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import samplestore
from helpers import ROOT, ROWS, storectl


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory: pytest.TempPathFactory) -> None:
    """Builds storectl unless one is named, and lets child interpreters import the package under test."""
    if "SAMPLESTORE_STORECTL" not in os.environ:
        binary = tmp_path_factory.mktemp("bin") / "storectl"
        build = ["go", "build", "-trimpath", "-o", binary, "./cmd/storectl"]  # as a wheel's, to share Go's cache
        subprocess.run(build, cwd=ROOT, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
        os.environ["SAMPLESTORE_STORECTL"] = str(binary)
    search = [str(Path(samplestore.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    multiprocessing.set_forkserver_preload(["torchdata.stateful_dataloader", "samplestore"])  # or each worker would


@pytest.fixture(autouse=True)
def _verify_stores(_environment: None, tmp_path: Path) -> Iterator[None]:
    """Verifies every store that a test has made, itself or through another process. One to be damaged is no .db."""
    yield
    for made in tmp_path.rglob("*.db"):
        storectl("verify", made)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    """A store whose dataset "train" has ROWS rows. Row i is [i, -i], with key "k<i>" and label i % 5."""
    rows = np.arange(ROWS)
    with samplestore.open(tmp_path / "run.db") as store:
        data = np.stack([rows, -rows], axis=1).astype(np.int32)
        keys = [f"k{i}" for i in rows]
        store.write_dataset("train", data, keys=keys, labels=rows % 5, samples=1 + (rows == 20), chunk_size=80)
    return tmp_path / "run.db"


@pytest.fixture
def store(path: Path) -> Iterator[samplestore.Store]:
    with samplestore.open(path) as opened:
        yield opened
