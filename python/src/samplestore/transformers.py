"""Hugging Face's Trainer, taking loaders as its datasets."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from samplestore._batch import Batch
from samplestore._errors import InvalidError, MismatchError
from samplestore._examples import Example
from samplestore._loader import Loader
from samplestore.torch import DataLoader

__all__ = ["LoaderMixin", "Trainer"]

type _Prepare = Callable[[list[Example]], list[Example]]


class LoaderMixin:
    """Lets any subclass of transformers.Trainer take a loader wherever it takes a dataset. List it before that class.

    The loader decides the batches, in place of the arguments for batch size, sampling and the last batch.
    The data collator is given Batch.examples.
    """

    args: Any
    data_collator: Any
    train_dataset: Any

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.add_callback(SamplestorePosition())

    def get_total_train_batch_size(self, args: Any) -> int:
        loader, _ = self._unwrap(self.train_dataset)
        if isinstance(loader, Loader) and loader._stream.batch:
            return int(loader._stream.batch * args.gradient_accumulation_steps)
        return int(super().get_total_train_batch_size(args))  # type: ignore[misc]

    def _get_dataloader(self: Any, dataset: Any, description: str, *args: Any, **options: Any) -> Any:
        dataset, prepare = self._unwrap(dataset)
        if not isinstance(dataset, Loader):
            return super()._get_dataloader(dataset, description, *args, **options)  # type: ignore[misc]
        is_training = options.get("is_training", False)
        if dataset._stream.epochs or (dataset._stream.epochs == 0 and not is_training):
            raise InvalidError("the Trainer counts the epochs, so leave out the loader's epochs=")
        if is_training and self.args.auto_find_batch_size:
            raise InvalidError("the loader sets the size of a batch, so leave out auto_find_batch_size")
        collator = self._get_collator_with_removed_columns(self.data_collator, description=description)
        batches = DataLoader(
            dataset,
            collate_fn=_Collate(prepare, collator),
            num_workers=self.args.dataloader_num_workers,
            pin_memory=self.args.dataloader_pin_memory and torch.accelerator.is_available(),
            persistent_workers=self.args.dataloader_persistent_workers and is_training,
            multiprocessing_context=self.args.dataloader_multiprocessing_context,
            prefetch_factor=self.args.dataloader_prefetch_factor,
        )
        batches._drive_by_trainer(self)
        return batches

    def _unwrap(self, dataset: Any) -> tuple[Any, _Prepare]:
        """Returns what to read, and if that is a loader, what is done to its examples before they are collated."""
        return dataset, list

    def predict(self, test_dataset: Any, *args: Any, **options: Any) -> Any:
        if isinstance(test_dataset, Loader) and not test_dataset._stream.is_in_order:
            raise InvalidError('predictions come in the order of the loader, so give it order="sequential"')
        return super().predict(test_dataset, *args, **options)  # type: ignore[misc]

    def evaluation_loop(self, dataloader: Any, *args: Any, **options: Any) -> Any:
        """The Trainer repeats a batch's loss by its arguments' size, to gather it as it does rows."""
        given = self.args.per_device_eval_batch_size
        try:
            if isinstance(dataloader, DataLoader) and dataloader.batch_size:
                self.args.per_device_eval_batch_size = max(1, dataloader.batch_size // max(1, self.args.n_gpu))
            return super().evaluation_loop(dataloader, *args, **options)  # type: ignore[misc]
        finally:
            self.args.per_device_eval_batch_size = given


class Trainer(LoaderMixin, transformers.Trainer):
    """Is transformers.Trainer, but its datasets may be loaders."""


class _Collate:
    def __init__(self, prepare: _Prepare, collator: Callable[[list[Any]], Any]) -> None:
        self._prepare, self._collator = prepare, collator

    def __call__(self, batch: Batch) -> Any:
        return self._collator(self._prepare(batch.examples))


class SamplestorePosition(transformers.TrainerCallback):
    """Keeps the loader's state in trainer_state.json, to refuse a resume that would give other batches."""

    def on_step_end(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **_: Any) -> None:
        if isinstance(train_dataloader, DataLoader):
            saved = {"loader": train_dataloader.state_dict(), "accumulation": args.gradient_accumulation_steps}
            state.stateful_callbacks[type(self).__name__] = saved

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **_: Any) -> None:
        saved = state.stateful_callbacks.get(type(self).__name__)
        if not saved or not isinstance(train_dataloader, DataLoader) or args.ignore_data_skip:
            return
        if saved["accumulation"] != args.gradient_accumulation_steps:
            raise MismatchError(
                f"the checkpoint was made with gradient_accumulation_steps={saved['accumulation']}, by which the "
                "Trainer finds its batch. Keep that on any number of ranks, since the loader's batch is over all"
            )
        try:
            train_dataloader.load_state_dict(saved["loader"])
        except MismatchError as error:
            error.add_note("To go on with this loader all the same, give the Trainer ignore_data_skip=True.")
            raise
