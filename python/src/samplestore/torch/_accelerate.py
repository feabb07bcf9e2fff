"""A DataLoader that an Accelerator has prepared."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch.optim.optimizer import register_optimizer_step_post_hook

from samplestore._errors import InvalidError
from samplestore._loader import Loader
from samplestore._position import Place
from samplestore._ranks import Shard
from samplestore._stream import Fill
from samplestore.torch._collator import Collated, Collator
from samplestore.torch._driver import Driver


class _Updates:
    """Counts the steps of all optimisers."""

    count = 0

    @classmethod
    def note(cls, *_: object) -> None:
        cls.count += 1


register_optimizer_step_post_hook(_Updates.note)


class Progress:
    """What Accelerate's accumulate and gather_for_metrics ask of the loop that is running."""

    end_of_dataloader = False
    remainder = 0
    """How many of the gathered rows are no repeats, or 0 for all."""


class AccelerateDriver(Driver):
    """Accelerate does not say whether a loop trains, so a loop that has trained on nothing is undone."""

    def __init__(self, loader: Loader, collator: Collator, accelerator: Any) -> None:
        super().__init__(loader, collator)
        self.accelerator = accelerator
        self._updates_at_first = _Updates.count
        self._only_peeked: tuple[Place, Place] | None = None  # the places before and after such a loop
        loader._ranks.of_framework = loader._ranks.given or data_parallel_shard(accelerator)

    def undo_peek(self) -> None:
        """Gives back a first batch that was looked at before the DataLoader was prepared."""
        step, epoch, _ = self.cursor.origin
        if self.cursor.place[:2] == (step + 1, epoch):
            self.cursor.place = self.cursor.origin

    def loop(self) -> Iterator[Any]:
        fill: Fill = "empty"
        if self.accelerator.even_batches:
            fill = "short"
            self.check_even("give Accelerator(dataloader_config=DataLoaderConfiguration(even_batches=False))")
        return self.deliver(self._train_or_evaluate(fill), fill)

    def _train_or_evaluate(self, fill: Fill) -> Generator[Collated]:
        cursor = self.cursor
        if self._only_peeked and self._only_peeked[1] == cursor.place and _Updates.count == self._updates_at_first:
            cursor.place = self._only_peeked[0]
        start, moves, updates, evaluating = cursor.place, cursor.moves, _Updates.count, self._seems_to_evaluate()
        self._only_peeked = None
        try:
            yield from self.train(fill)
        finally:
            if _Updates.count == updates and cursor.moves == moves:
                if evaluating:
                    cursor.place = start
                elif self.accelerator._optimizers and cursor.place[0] == start[0] + 1:
                    self._only_peeked = start, cursor.place

    def _seems_to_evaluate(self) -> bool:
        models = self.accelerator._models
        return not torch.is_grad_enabled() or (bool(models) and not any(model.training for model in models))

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
