"""Loaders."""

import copy
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

from samplestore._batch import Batch
from samplestore._callers import called_under
from samplestore._errors import ClosedError, InvalidError
from samplestore._position import Cursor, Place, Position
from samplestore._ranks import Ranks
from samplestore._stream import Feed, Fill, Span, Stream
from samplestore._workers import USE_OURS, Shifts, current_worker

# These are on the stack only while their framework takes a batch, or starts the workers that do.
_ACCELERATE_FETCHES = ["accelerate.data_loader"]
_LIGHTNING_FETCHES = ["lightning.pytorch.utilities.combined_loader", "pytorch_lightning.utilities.combined_loader"]

_NESTED_LOOP = (
    "a loop over this loader, inside this one, took all the batches that were left; "
    'to evaluate on the same data, open another loader with name=""'
)


class Loader:
    """Yields the batches of a source, from its position on. A batch counts as consumed once yielded.

    Without `epochs`, a loop over it ends with the epoch, and the next loop takes the next. If the loop's
    body moves the position, by seek, load_state_dict, resume or rollback, the loop goes on from there.
    """

    def __init__(self, stream: Stream, cursor: Cursor, name: str | None, ranks: Ranks) -> None:
        self._stream, self._cursor, self._ranks = stream, cursor, ranks
        self._shifts = Shifts(stream, cursor, name)
        self._refusal = ""  # in a worker that a framework has started
        self.source, self.name = stream.source, name
        self.steps_per_epoch = stream.steps_per_epoch
        """None if it varies, as with max_samples."""
        pass_for_iterable_dataset()

    def __repr__(self) -> str:
        name, shard = f" {self.name!r}" if self.name else "", self._ranks.guess()
        return f"<samplestore.Loader{name} at step {self.position.step}, rank {shard.rank} of {shard.world}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_refusal": self._find_refusal()}

    def __copy__(self) -> Self:
        """Returns a loader with a position of its own."""
        if self.name:
            raise TypeError(f"checkpoints could not follow a copy of loader {self.name!r}; keep its state_dict()")
        ranks = copy.copy(self._ranks)
        return type(self)(self._stream, Cursor(self._cursor.place), self.name, ranks)

    def __deepcopy__(self, _: object) -> Self:
        return self.__copy__()

    def __len__(self) -> int:
        """Returns the number of batches in an epoch, or in all `epochs`, whatever the position."""
        if self.steps_per_epoch is None or self._stream.epochs == 0:
            raise TypeError("this loader has no fixed number of batches")
        return self.steps_per_epoch * (self._stream.epochs or 1)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, _: object) -> Batch:
        raise TypeError(
            "a loader has no index; use seek. If this comes from a DataLoader, import torch before making the loader"
        )

    def __iter__(self) -> Iterator[Batch]:
        if refusal := self._find_refusal():
            return refuse(refusal)
        worker = current_worker()
        if worker is None:
            return self._follow(lambda place: self._stream.read(self._span(place)))
        return self._shifts.batches(worker, self._ranks.find())

    @property
    def rank(self) -> int:
        """This process's place among those that share each batch."""
        return self._ranks.find().rank

    @property
    def world(self) -> int:
        """How many processes share each batch."""
        return self._ranks.find().world

    @property
    def position(self) -> Position:
        """The place of the next batch."""
        return Position(*self._cursor.place)

    def seek(self, step: int) -> None:
        """Moves to a step, counted from 0 over all epochs. It reads no data."""
        self._move(self._stream.place_of_step(step))

    def state_dict(self) -> dict[str, Any]:
        """Returns what a loader on any rank or machine needs to continue from here.

        It is small, flat and the same on all ranks, and can be saved as JSON.
        """
        if worker := current_worker():
            return self._shifts.state(worker)
        if self._shifts.have_read_on():
            raise InvalidError(
                f"a DataLoader's workers have read on from this loader's position; {USE_OURS}, "
                "or save the state of a StatefulDataLoader"
            )
        return self._stream.state_at(self._cursor.place)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Moves to a state's position. A state of another spec or other data raises MismatchError."""
        place, worker = self._stream.place_in(state), current_worker()
        if "turn" not in state:
            self._move(place)
        elif worker is None:
            raise InvalidError("this state is of one DataLoader worker; load the whole DataLoader's state into that")
        else:
            self._shifts.restore(worker, state)

    def _find_refusal(self) -> str:
        """Says why, if a framework is fetching that could not keep the position exact."""
        return self._refusal or _refusal_of_framework()

    def _move(self, place: Place) -> None:
        self._check_open()
        self._cursor.move(place)
        self._shifts.current = None

    def _check_open(self) -> None:
        if self._cursor.ended:
            raise ClosedError(self._cursor.ended)

    def _span(self, place: Place, fill: Fill = "") -> Span:
        return Span(place, self._stream.end_epoch(place), self._ranks.find(), fill)

    def _follow[T](self, feed_from: Callable[[Place], Feed[T]]) -> Iterator[T]:
        """Yields from a feed, moving the cursor, and starts another whenever something else has moved that."""
        cursor, took = self._cursor, False
        if self._shifts.have_read_on():
            self._move(self._shifts.next_loop())
        while True:
            self._check_open()
            place, process = cursor.place, os.getpid()
            feed = feed_from(place)
            try:
                for after, item in feed:
                    if cursor.place != place:  # by another thread, or a signal's handler
                        break
                    cursor.place = place = after
                    took, drained, moves = True, cursor.drained, cursor.moves
                    yield item
                    if cursor.drained != drained and cursor.moves == moves:
                        raise InvalidError(_NESTED_LOOP)
                    if cursor.place != place or cursor.ended or os.getpid() != process:
                        break
                else:
                    cursor.drained += took
                    return
            finally:
                feed.close()


def pass_for_iterable_dataset() -> None:
    """Lets PyTorch's DataLoaders take a loader, without importing PyTorch for a program that has not."""
    data = sys.modules.get("torch.utils.data")
    if data is not None:
        data.IterableDataset.register(Loader)


def refuse(why: str) -> Iterator[Any]:
    """Raises at the first batch, since Lightning hides an error of iter behind one of its own."""
    yield from ()
    raise InvalidError(why)


def _refusal_of_framework() -> str:
    """They share, skip and read ahead by themselves. A forked worker has the stack that started it."""
    if "accelerate" in sys.modules and called_under(*_ACCELERATE_FETCHES):
        return (
            "Accelerate would share this loader's batches among the ranks again, and read ahead of its position. "
            "Give accelerator.prepare a samplestore.torch.DataLoader(loader) itself, or give the loader to "
            "samplestore.transformers.Trainer or samplestore.trl.SFTTrainer"
        )
    if not sys.modules.keys().isdisjoint(_LIGHTNING_FETCHES) and called_under(*_LIGHTNING_FETCHES):
        return (
            "Lightning could neither resume this loader nor rewind it for a validation. "
            "Give it a samplestore.torch.DataLoader(loader), with nothing around that"
        )
    return ""
