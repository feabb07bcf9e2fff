"""Loaders."""

import json
import os
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from samplestore._batch import Batch, Block
from samplestore._errors import ClosedError, InvalidError
from samplestore._position import Cursor, Place, Position, place_of, place_to_json
from samplestore._server import Handle
from samplestore._sources import Source
from samplestore._workers import USE_OURS, Shift, catch_up, current_worker, left_behind

T = TypeVar("T")

Feed = Generator[tuple[Place, T], None, None]
"""Yields items in step order, each with the position that follows it."""


class Loader:
    """Yields the batches of a source, from its position on. A batch counts as consumed once yielded.

    Without `epochs`, a loop over it ends with the epoch, and the next loop takes the next. If the loop's
    body moves the position, by seek, load_state_dict, resume or rollback, the loop goes on from there.
    """

    def __init__(
        self,
        handle: Handle,
        about: dict[str, Any],
        source: Source,
        cursor: Cursor,
        name: str | None,
        epochs: int | None,
        shard: tuple[int, int],
    ) -> None:
        self._handle, self._cursor, self._epochs = handle, cursor, epochs
        self._stream = json.dumps({key: value for key, value in about["state"].items() if key != "position"})
        self._shift: Shift | None = None  # in a DataLoader's worker
        self.source, self.name = source, name
        self.rank, self.world = shard
        self.steps_per_epoch: int | None = about["steps_per_epoch"] or None
        """None if it varies, as with max_samples."""
        pass_for_iterable_dataset()

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<samplestore.Loader{name} at step {self.position.step}, rank {self.rank} of {self.world}>"

    def __len__(self) -> int:
        """Returns the number of batches in an epoch, or in all `epochs`, whatever the position."""
        if self.steps_per_epoch is None or self._epochs == 0:
            raise TypeError("this loader has no fixed number of batches")
        return self.steps_per_epoch * (self._epochs or 1)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, _: object) -> Batch:
        raise TypeError(
            "a loader has no index; use seek. If this comes from a DataLoader, import torch before making the loader"
        )

    def __iter__(self) -> Iterator[Batch]:
        worker = current_worker()
        if worker is None:
            return self._follow(self._read)
        if self._shift is None or self._shift.started:
            self._shift = Shift.plan(self, worker)
        return self._shift.start(self)

    @property
    def position(self) -> Position:
        """The place of the next batch."""
        return Position(*self._cursor.place)

    def seek(self, step: int) -> None:
        """Moves to a step, counted from 0 over all epochs. It reads no data."""
        self._move(place_of(self._handle.call("seek", step=step)))

    def state_dict(self) -> dict[str, Any]:
        """Returns what a loader on any rank or machine needs to continue from here.

        It is small, flat and the same on all ranks, and can be saved as JSON.
        """
        worker = current_worker()
        if worker is None:
            if left_behind(self):
                raise InvalidError(
                    f"a DataLoader's workers have read on from this loader's position; {USE_OURS}, "
                    "or save the state of a StatefulDataLoader"
                )
            return {"stream": self._stream, **place_to_json(self._cursor.place)}
        if self._shift is None or self._shift.finished:
            self._shift = Shift.plan(self, worker)
        return {"stream": self._stream, **self._shift.state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Moves to a state's position. A state of another spec or other data raises MismatchError."""
        try:
            stream, place = json.loads(state["stream"]), place_of(state)
        except (KeyError, TypeError, ValueError) as error:
            raise InvalidError(f"this is not a loader's state_dict: {error!r}") from None
        worker = current_worker()
        if "turn" in state and worker is None:
            raise InvalidError("this state is of one DataLoader worker; load the whole DataLoader's state into that")
        self._handle.call("set_state", **stream, position=place_to_json(place))
        if "turn" in state and worker is not None:
            self._shift = Shift.restore(self, worker, state)
        else:
            self._move(place)

    def _move(self, place: Place) -> None:
        self._check_open()
        self._cursor.move(place)
        self._shift = None

    def _check_open(self) -> None:
        if self._cursor.ended:
            raise ClosedError(self._cursor.ended)

    def _last_epoch(self, place: Place) -> int:
        """Returns the epoch before which a loop from a place stops, 0 for never."""
        return place[1] + 1 if self._epochs is None else self._epochs

    def _follow(self, feed_from: Callable[[Place, int], Feed[T]]) -> Iterator[T]:
        """Yields from a feed, moving the cursor, and starts another whenever something else has moved that."""
        cursor = self._cursor
        catch_up(self)
        while True:
            self._check_open()
            place, process = cursor.place, os.getpid()
            feed = feed_from(place, self._last_epoch(place))
            try:
                for after, item in feed:
                    if cursor.place != place:  # by another thread, or a signal's handler
                        break
                    cursor.place = place = after
                    yield item
                    if cursor.place != place or cursor.ended or os.getpid() != process:
                        break
                else:
                    return
            finally:
                feed.close()

    def _read(self, start: Place, epochs: int, turn: int = 0, turns: int = 1) -> Feed[Batch]:
        """Yields the batches from start on whose step is this turn's. It moves nothing."""
        schema, labels = self.source.schema, self.source._label_table()
        parts = self._handle.parts("batches", **{"from": place_to_json(start)}, epochs=epochs, turn=turn, turns=turns)
        try:
            for part, body in parts:
                block, first = Block(part, body, schema, labels), 0
                for step in part["steps"]:
                    yield (step[1] + 1, step[5], step[6]), Batch(block, first, step)
                    first += step[0]
        finally:
            parts.close()


def pass_for_iterable_dataset() -> None:
    """Lets PyTorch's DataLoaders take a loader, without importing PyTorch for a program that has not."""
    data = sys.modules.get("torch.utils.data")
    if data is not None:
        data.IterableDataset.register(Loader)


def find_shard(rank: int | None, world: int | None) -> tuple[int, int]:
    """Fills in the rank and world of torch.distributed, or those that torchrun has set for it."""
    if world is not None and world < 1:
        raise InvalidError(f"world is {world}; give the number of ranks")
    if rank is not None and world is not None:
        return rank, world
    if world == 1:
        return 0, 1
    if rank is not None or world is not None:
        raise InvalidError("give both rank and world, or neither")
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
