"""A DataLoader that an Accelerator has prepared."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import torch
from accelerate.utils import send_to_device

from samplestore._errors import InvalidError
from samplestore._loader import Loader
from samplestore._ranks import Shard
from samplestore._stream import Fill
from samplestore.torch import _updates
from samplestore.torch._collator import Collated, Collator
from samplestore.torch._driver import Driver

_ADVICE = "give the Accelerator dataloader_config=DataLoaderConfiguration({})"


class Progress:
    """What Accelerate's accumulate and gather_for_metrics ask of the loop that is running."""

    end_of_dataloader = False
    remainder = 0
    """How many of the gathered rows are no repeats, or 0 for all."""


class AccelerateDriver(Driver):
    """Accelerate does not say whether a loop trains, so one in which no optimiser has stepped is undone."""

    def __init__(self, loader: Loader, collator: Collator, accelerator: Any) -> None:
        super().__init__(loader, collator)
        self.accelerator = accelerator
        self._undone: tuple[int, int] | None = None  # the updates and moves when an unfinished loop was undone
        loader._ranks.of_framework = loader._ranks.given or data_parallel_shard(accelerator)

    def undo_peeks(self) -> None:
        """Gives back the batches that were only looked at before the DataLoader was prepared."""
        step, epoch, _ = self.cursor.origin
        if self.cursor.place[1] == epoch and (self.cursor.place[0] == step + 1 or not _updates.count):
            self.cursor.place = self.cursor.origin

    def set_epoch(self, epoch: int) -> None:
        self._undone = None
        super().set_epoch(epoch)

    def loop(self, evaluation: bool | None) -> Iterator[Any]:
        fill: Fill = "empty"
        if self.accelerator.even_batches:
            fill = "short"
            self.check_even(_ADVICE.format("even_batches=False"))
        if evaluation:
            return self.deliver(self.evaluate(fill), fill)
        self._check_schedulers()
        return self.deliver(self._train_if_stepped(fill) if evaluation is None else self.train(fill), fill)

    def _train_if_stepped(self, fill: Fill) -> Generator[Collated]:
        self._check_undone()
        cursor, is_finished = self.cursor, False
        start, moves, updates = cursor.place, cursor.moves, _updates.count
        can_tell = self._can_tell_training()
        try:
            yield from self.train(fill)
            is_finished = True
        finally:
            self._undone = None
            if can_tell and _updates.count == updates and cursor.moves == moves and cursor.place != start:
                cursor.place = start
                self._undone = None if is_finished else (updates, moves)

    def _can_tell_training(self) -> bool:
        """A script with no optimiser may be changing the weights by hand, unless it seems to evaluate."""
        models = self.accelerator._models
        return bool(self.accelerator._optimizers) or not torch.is_grad_enabled() or not any(m.training for m in models)

    def _check_undone(self) -> None:
        """An order with nothing random starts again in any DataLoader, so a script that has one means that."""
        if self._undone is None or self.stream.is_in_order:
            return
        updates, moves = self._undone
        if updates != _updates.count and moves == self.cursor.moves:
            raise InvalidError(
                "the last loop over this DataLoader stopped early, and the optimiser stepped only after it. Give the "
                "DataLoader evaluation=True for the same batches in every loop, or evaluation=False to go on each time"
            )

    def _check_schedulers(self) -> None:
        schedulers = [each for each in self.accelerator._schedulers if each.step_with_optimizer]
        if self.accelerator.num_processes > 1 and not all(each.split_batches for each in schedulers):
            raise InvalidError(
                "Accelerate would step the scheduler once for each rank, but this loader's batch is over all ranks; "
                + _ADVICE.format("split_batches=True")
            )

    def check_even(self, or_else: str) -> None:
        """Ranks can gather only shares of one size."""
        batch, world = self.stream.batch, self.loader.world
        if world > 1 and (batch is None or batch % world):
            raise InvalidError(
                f"batches of {batch or 'varying size'} cannot be shared evenly by {world} ranks, which Accelerate "
                f"needs to gather results. Give a batch that is a multiple of {world}, or {or_else}"
            )

    def deliver(self, steps: Generator[Collated], fill: Fill) -> Iterator[Any]:
        accelerator, progress = self.accelerator, Progress()
        accelerator.gradient_state._add_dataloader(progress)
        try:
            with contextlib.closing(steps):
                for result, total, is_last in steps:
                    progress.end_of_dataloader = is_last
                    progress.remainder = total if fill == "short" or self.loader.world == 1 else 0
                    if accelerator.device_placement:
                        result = send_to_device(result, accelerator.device, non_blocking=accelerator.non_blocking)
                    yield result
        finally:
            accelerator.gradient_state._remove_dataloader(progress)


def data_parallel_shard(accelerator: Any) -> Shard:
    """The ranks of a tensor- or context-parallel group get the same rows."""
    if accelerator.distributed_type == "MEGATRON_LM":
        raise InvalidError("Megatron-LM's data-parallel rank is not known here; give the loader rank= and world=")
    mesh, group = accelerator._prepare_device_mesh(), 1
    for axis in {"tp", "cp"}.intersection(mesh.mesh_dim_names if mesh else ()):
        group *= mesh[axis].size()
    return Shard(accelerator.process_index // group, accelerator.num_processes // group)
