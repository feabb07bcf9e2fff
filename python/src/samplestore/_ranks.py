"""Which share of each batch this process takes."""

import os
import sys
from typing import Any, NamedTuple

from samplestore._errors import InvalidError


class Shard(NamedTuple):
    rank: int
    world: int


WHOLE = Shard(0, 1)

# A launcher comes before those that may have started it. SLURM_NTASKS is not used, as a batch script has it too.
_LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),  # torchrun, accelerate launch, deepspeed
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),  # Open MPI
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),  # MVAPICH
    ("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # srun
]


class Ranks:
    """Finds the shard when it is needed, since a loader is often made before its process group."""

    def __init__(self, rank: int | None, world: int | None) -> None:
        if world is not None and world < 1:
            raise InvalidError(f"world is {world}; give the number of ranks")
        if (rank is None) != (world is None) and world != 1:
            raise InvalidError("give both rank and world, or neither")
        self.given = None if world is None else Shard(rank or 0, world)
        self.of_framework: Shard | None = None
        """Its data-parallel shard, which differs from the process group's under tensor parallelism."""
        self._of_group = _of_group()

    def __getstate__(self) -> dict[str, Any]:
        """A worker has no process group, so it is told of this one."""
        return {**self.__dict__, "_of_group": _of_group() or self._of_group}

    def find(self) -> Shard:
        """Raises InvalidError in a job whose ranks cannot be told apart."""
        self._of_group = _of_group() or self._of_group
        return self.given or self.of_framework or self._of_group or _of_launcher()

    def guess(self) -> Shard:
        """Is find, for a time when the process group may be still to come."""
        try:
            return self.find()
        except InvalidError:
            return WHOLE


def _of_group() -> Shard | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return None
    return Shard(distributed.get_rank(), distributed.get_world_size())


def _of_launcher() -> Shard:
    if _number("RANK") is None and _number("LOCAL_RANK") is not None and (world := _number("WORLD_SIZE")):
        return _of_lightning(world)
    for rank_variable, world_variable in _LAUNCHERS:
        rank, world = _number(rank_variable), _number(world_variable)
        if rank is None or world is None:
            continue
        if rank_variable == "SLURM_PROCID" and world > 1 and "SLURM_PTY_PORT" in os.environ:
            raise _unknown(f"this shell of srun --pty may be alone among its {world} tasks")
        return Shard(rank, world)
    return _of_half_a_launcher()


def _of_lightning(world: int) -> Shard:
    """Its launcher gives a rank within the node, and not how many a node has."""
    if node := _number("NODE_RANK"):
        raise _unknown(f"NODE_RANK is {node}, but RANK is not set")
    return Shard(_number("LOCAL_RANK") or 0, world)


def _of_half_a_launcher() -> Shard:
    rank, tasks = _number("SLURM_PROCID"), _number("SLURM_NTASKS")
    if rank and tasks:  # a batch script is always 0
        return Shard(rank, tasks)
    if (world := _number("WORLD_SIZE") or 1) > 1:
        raise _unknown(f"WORLD_SIZE is {world}, but RANK is not set")
    for variable in "PMIX_RANK", "PALS_RANKID":
        if variable in os.environ:
            raise _unknown(f"{variable} is set, but nothing gives the number of ranks")
    return WHOLE


def _number(variable: str) -> int | None:
    """Transformers spells "none" as -1."""
    text = os.environ.get(variable) or "-1"
    try:
        number = int(text)
    except ValueError:
        raise _unknown(f"{variable} is {text!r}, which is no number") from None
    return number if number >= 0 else None


def _unknown(why: str) -> InvalidError:
    return InvalidError(
        f"the rank of this process cannot be known: {why}. Start torch.distributed before the loop, "
        "or give the loader rank= and world=; world=1 takes whole batches"
    )
