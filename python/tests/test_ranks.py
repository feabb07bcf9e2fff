import pickle

import pytest

import samplestore
from helpers import keys

BATCH_SCRIPT = "SLURM_PROCID=0 SLURM_NTASKS=4"
SRUN = "SLURM_PROCID=1 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=2"


def set_all(monkeypatch, variables):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))


@pytest.mark.parametrize(
    ("variables", "rank", "world"),
    [
        ("RANK=2 LOCAL_RANK=0 WORLD_SIZE=3", 2, 3),
        ("LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2", 1, 2),
        ("LOCAL_RANK=-1", 0, 1),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=3", 3, 4),
        ("PMI_RANK=1 PMI_SIZE=4", 1, 4),
        (SRUN, 1, 2),
        (BATCH_SCRIPT, 0, 1),
        (f"{SRUN} RANK=5 WORLD_SIZE=8", 5, 8),
        (f"{BATCH_SCRIPT} OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4", 2, 4),
    ],
)
def test_a_launcher_gives_the_rank_when_the_loop_starts(store, monkeypatch, variables, rank, world):
    loader = store.loader("train", 8)
    want = keys(store.loader("train", 8, rank=rank, world=world))
    set_all(monkeypatch, variables)
    assert (loader.rank, loader.world) == (rank, world)
    assert keys(loader) == want


@pytest.mark.parametrize(
    "variables",
    [
        "WORLD_SIZE=2",
        "LOCAL_RANK=0 NODE_RANK=1 WORLD_SIZE=4",
        "PMIX_RANK=0",
        "RANK=first WORLD_SIZE=2",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1",
    ],
)
def test_an_unknown_rank_is_refused(store, monkeypatch, variables):
    set_all(monkeypatch, variables)
    loader = store.loader("train", 8)  # a process group may still come
    with pytest.raises(samplestore.InvalidError, match=r"cannot be known.*world="):
        keys(loader)
    assert len(keys(store.loader("train", 8, world=1))[0]) == 8


def test_a_loader_that_is_older_than_its_process_group(store):
    dist = pytest.importorskip("torch.distributed")
    fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    loader, too_small = store.loader("train", 8), store.loader("train", 2)
    dist.init_process_group("fake", rank=2, world_size=3, store=fake.FakeStore())
    try:
        for_a_worker = pickle.dumps(loader)
        with pytest.raises(samplestore.InvalidError, match="cannot feed 3 ranks"):
            keys(too_small)
        got = keys(loader)
    finally:
        dist.destroy_process_group()
    assert got == keys(pickle.loads(for_a_worker)) == keys(store.loader("train", 8, rank=2, world=3))
