"""The DataLoader, and what frameworks ask of one."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import data

from samplestore._callers import callers, direct_caller, module_of
from samplestore._errors import InvalidError
from samplestore._loader import Loader, refuse
from samplestore.torch._collator import CollateFn, Collator, as_it_is
from samplestore.torch._driver import Driver
from samplestore.torch._lightning import LightningDriver

_LIGHTNING = ("lightning.pytorch.", "pytorch_lightning.")


class DataLoader:
    """Runs collate_fn on a loader's batches, in worker processes if any, and yields the results in order.

    It moves the loader's own position as the trainer receives each result. So checkpoints, resume, rollback
    and state_dict work as they do without workers, and the number of workers may change at any time.
    It is also what to give to Accelerate and Lightning.
    """

    def __init__(
        self,
        loader: Loader,
        *,
        num_workers: int = 0,
        collate_fn: CollateFn | None = None,
        pin_memory: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        evaluation: bool | None = None,
    ) -> None:
        """The options are those of torch.utils.data.DataLoader, but collate_fn is given a Batch.

        It finds the generators of Python, NumPy and PyTorch seeded from the loader's seed, the step and the rank.
        If evaluation, every loop gives the same batches and moves nothing. By default the framework decides that.
        """
        if not isinstance(loader, Loader):
            raise InvalidError(f"this DataLoader takes what store.loader returns, and not {loader!r}")
        self.loader, self._evaluation = loader, evaluation
        self._collator = Collator(
            loader._stream,
            collate_fn,
            num_workers=num_workers,
            pin_memory=pin_memory,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
        )
        self._driver = Driver(loader, self._collator)

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, _: object) -> Any:
        raise TypeError("a DataLoader is no dataset; give its loader to samplestore.transformers.Trainer")

    def __iter__(self) -> Iterator[Any]:
        driver = self._find_driver()
        if isinstance(driver, LightningDriver) and direct_caller().startswith(_LIGHTNING):
            if driver.trainer.training and not self._evaluation:
                return driver.training_loop()
        elif refusal := self.loader._find_refusal():
            return refuse(refusal)
        return driver.loop(self._evaluation)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop that of an epoch. It leaves out what a position that was just restored has had of it."""
        if not self._evaluation:
            self._find_driver().set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        driver = self._find_driver()
        if isinstance(driver, LightningDriver) and direct_caller().startswith(_LIGHTNING):
            return driver.checkpoint_state()
        return driver.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._find_driver().load_state_dict(state)

    def _find_driver(self) -> Driver:
        """Returns the driver for the trainer that is calling, or else for the one that is running."""
        caller, driver = direct_caller(), self._driver
        if caller == "transformers.trainer":
            self._drive_by_trainer(next(callers()).f_locals["self"])
        elif caller.startswith(_LIGHTNING) and (trainer := _lightning_trainer()):
            if not isinstance(driver, LightningDriver) or driver.trainer is not trainer:
                self._driver = LightningDriver(self.loader, self._collator, trainer, self)
        elif isinstance(driver, LightningDriver) and driver.trainer.state.status != "running":
            return Driver(self.loader, self._collator)
        return self._driver

    def _drive_by_trainer(self, trainer: Any) -> None:
        from samplestore.torch._trainer import TrainerDriver

        if not isinstance(self._driver, TrainerDriver) or self._driver.accelerator is not trainer.accelerator:
            self._driver = TrainerDriver(self.loader, self._collator, trainer)

    # The rest is what Accelerate looks for.

    use_stateful_dataloader = True
    # skip_first_batches makes a DataLoader with these options and the generator. It runs this one, in this process.
    collate_fn, prefetch_factor = staticmethod(as_it_is), None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Accelerate heeds only PyTorch's DataLoaders, and Lightning would rebuild one with a sampler of its own."""
        return data.DataLoader if direct_caller() == "accelerate.accelerator" else type(self)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks as it prepares, and then keeps this object in place of one that reads ahead."""
        if direct_caller() == "accelerate.accelerator":
            from samplestore.torch._accelerate import AccelerateDriver

            accelerator = next(callers()).f_locals["self"]
            if not isinstance(self._driver, AccelerateDriver) or self._driver.accelerator is not accelerator:
                self._driver = AccelerateDriver(self.loader, self._collator, accelerator)
                self._driver.undo_peeks()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    @property
    def total_batch_size(self) -> int | None:
        """The size of a batch over all ranks together, or None if it varies."""
        return self.loader._stream.batch

    @property
    def batch_size(self) -> int | None:
        """The size of one rank's share."""
        return self.total_batch_size and -(-self.total_batch_size // self.loader.world)

    @property
    def dataset(self) -> _Rest:
        return _Rest(self)

    @property
    def sampler(self) -> _Numbers:
        return _Numbers(self)

    batch_sampler = sampler

    @property
    def generator(self) -> Any:
        return torch.Generator()


def _lightning_trainer() -> Any:
    for frame in callers():
        if module_of(frame).startswith(_LIGHTNING) and "trainer" in getattr(frame.f_locals.get("self"), "__dict__", ()):
            return frame.f_locals["self"].trainer
    return None


class _Numbers:
    """A batch sampler that numbers the batches of a loop. Frameworks tell it the epoch."""

    def __init__(self, batches: DataLoader) -> None:
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[int]:
        """The loop ends by itself."""
        return itertools.count()

    def set_epoch(self, epoch: int) -> None:
        self._batches.set_epoch(epoch)


class _Rest:
    """The dataset of what skip_first_batches returns. The first number that it is asked for says how many to skip."""

    def __init__(self, batches: DataLoader) -> None:
        self._batches = batches
        self._loop: Iterator[Any] = iter(())
        self._expected: int | None = None

    def __len__(self) -> int:
        return len(self._batches.loader.source)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._batches.loader.source.read_indexes([index]).examples[0]

    def __getitems__(self, number: int) -> Any:
        if number != self._expected:
            driver = self._batches._driver
            driver.skip(number)
            self._loop = driver.loop(False)
        self._expected = number + 1
        return next(self._loop)
