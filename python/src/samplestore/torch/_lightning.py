"""A DataLoader under Lightning's Trainer.

Lightning saves a loader's state when it may have fetched a batch more than it has trained on. It loads that only
for a checkpoint within an epoch, and only if nothing has asked for the loader before. So the state is taken from it.
"""

import sys
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch.distributed as dist

from samplestore._errors import MismatchError
from samplestore._loader import Loader
from samplestore._position import Place
from samplestore._ranks import WHOLE, Shard
from samplestore.torch import _generators
from samplestore.torch._collator import Collator
from samplestore.torch._driver import Driver

_GENERATORS: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()
"""Those that each trainer is about to get back. It may replace its DataLoader first."""


class LightningDriver(Driver):
    """Training goes on from the last batch that was trained on. Every other loop is an evaluation."""

    def __init__(self, loader: Loader, collator: Collator, trainer: Any, owner: object) -> None:
        super().__init__(loader, collator)
        self.trainer = trainer
        self._owner = id(owner)
        self._has_started = False
        self._taken: object = None  # the states of the checkpoint that was last resumed
        self._before: deque[Place] = deque(maxlen=2)  # the places of the latest batches
        self._is_ahead = False  # Lightning holds one batch in advance if it knows no length
        ranks = trainer.distributed_sampler_kwargs
        loader._ranks.of_framework = Shard(ranks["rank"], ranks["num_replicas"]) if ranks else WHOLE

    def loop(self, evaluation: bool | None) -> Iterator[Any]:
        if self.trainer.predicting:  # its ranks do not wait for each other, so none needs a repeat
            return (step.result for step in self.evaluate("skip"))
        return (step.result for step in self.evaluate("empty"))

    def training_loop(self) -> Iterator[Any]:
        if not self.trainer.fit_loop.epoch_loop.batch_progress.total.processed:  # as after a Tuner's trial
            self._has_started = False
            self._before.clear()
        if self._before:
            self._give_back_untrained()
            if self._before and self.stream.epochs is None:  # it may have ended the last epoch early
                self.cursor.place = self.stream.next_epoch_unless_at_start(self.cursor.place)
        return self._training_steps()

    def _training_steps(self) -> Iterator[Any]:
        self._start()
        before, fetcher = self.cursor.place, self.trainer.fit_loop._data_fetcher
        for step in self.train("empty"):
            self._before.append(before)
            before = self.cursor.place
            self._is_ahead = fetcher.length is None and hasattr(fetcher, "batches")
            yield step.result
        self._is_ahead = False

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls this just before the hooks of an epoch, which is when a resumed run rejoins the other."""
        if not self.trainer.training:
            return
        self._start()
        if generators := _GENERATORS.pop(self.trainer, None):
            _generators.set_states(generators)
        if self.trainer.fit_loop.is_resuming and not self._is_within_epoch():
            self._mend_counters()

    def _mend_counters(self) -> None:
        """Lightning miscounts after two kinds of checkpoint between epochs, and would leave out batches."""
        fit_loop = self.trainer.fit_loop
        batches, epochs = fit_loop.epoch_loop.batch_progress, fit_loop.epoch_progress
        if self._has_had_its_batches():
            if fit_loop.restarted_on_epoch_end:  # with max_steps set, it takes the next epoch for finished too
                batches.reset_on_run()
                epochs.increment_completed()
                fit_loop.reset_restart_stage()
        elif batches.current.processed:  # it was stopped within the epoch, and has counted that as done
            for tracker in epochs.current, epochs.total:
                tracker.processed = tracker.completed = tracker.processed - 1
            fit_loop.restarting = True
            fit_loop.update_restart_stage()

    def _is_within_epoch(self) -> bool:
        epochs = self.trainer.fit_loop.epoch_progress.current
        return bool(epochs.started > epochs.processed)

    def _has_had_its_batches(self) -> bool:
        """Reports whether Lightning's epoch has no batch to come."""
        batches = self.trainer.fit_loop.epoch_loop.batch_progress
        is_last = batches.is_last_batch and batches.current.processed == batches.current.ready
        return bool(is_last or batches.current.processed >= self.trainer.num_training_batches)

    def state_dict(self) -> dict[str, Any]:
        untrained = self._untrained()
        place = self._before[-untrained] if untrained else self.cursor.place
        if self.stream.epochs is None and self._has_had_its_batches():
            place = self.stream.next_epoch_unless_at_start(place)
        return self.stream.state_at(place)

    def checkpoint_state(self) -> dict[str, Any]:
        """Adds each rank's generators, which Lightning does not save. All ranks must call it, as they do."""
        self._start()
        mine = _GENERATORS.get(self.trainer) or _generators.get_states()
        generators = [mine]
        if self.trainer.world_size > 1 and dist.is_initialized() and sys.exception() is None:
            generators *= self.trainer.world_size
            dist.all_gather_object(generators, mine)
        return {**self.state_dict(), "generators": generators}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            self.cursor.place = self.stream.place_in(state)
            self._has_started = True
        except MismatchError:
            if state["offset"] or not self.trainer.reload_dataloaders_every_n_epochs:  # an epoch may have its own data
                raise
        self._before.clear()
        generators = state.get("generators", ())
        if len(generators) == self.trainer.world_size:
            _GENERATORS[self.trainer] = generators[self.trainer.global_rank]

    def _start(self) -> None:
        """Takes the position from Lightning's checkpoint, or else from its counters."""
        if state := self._take_saved_state():
            self.load_state_dict(state)
        if self._has_started:
            return
        self._has_started = True
        fit_loop = self.trainer.fit_loop
        if not (trained := fit_loop.epoch_loop.batch_progress.total.processed):
            self.cursor.place = self.cursor.origin
        elif self.stream.epochs is not None:
            self.cursor.place = self.stream.place_of_step(trained)
        else:
            self.cursor.place = self.stream.start_of_epoch(fit_loop.epoch_progress.current.processed, self.cursor.place)
            if self._is_within_epoch():
                self.skip(fit_loop.epoch_loop.batch_progress.current.processed)

    def _take_saved_state(self) -> dict[str, Any] | None:
        fit_loop = self.trainer.fit_loop
        being_loaded = self.trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop", {})
        states = being_loaded.get("state_dict", {}).get("combined_loader") or fit_loop._combined_loader_states_to_load
        if not states or states is self._taken or not (being_loaded or fit_loop.is_resuming):
            return None
        stateful = [id(each) for each in fit_loop._combined_loader.flattened if hasattr(each, "state_dict")]
        if self._owner not in stateful or len(states) != len(stateful):
            return None
        self._taken = states
        state: dict[str, Any] = states[stateful.index(self._owner)]
        return state

    def _untrained(self) -> int:
        """Returns how many of the batches that were yielded Lightning has not trained on."""
        batches = self.trainer.fit_loop.epoch_loop.batch_progress.current
        return min(len(self._before), self._is_ahead + int(batches.ready - batches.processed))

    def _give_back_untrained(self) -> None:
        for _ in range(self._untrained()):
            self.cursor.place = self._before.pop()
        self._is_ahead = False
