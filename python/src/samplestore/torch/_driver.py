"""The rules by which loops over a DataLoader move its loader. Each framework has a subclass."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

from samplestore._errors import InvalidError
from samplestore._loader import Loader
from samplestore._position import Place
from samplestore._stream import Fill, Span
from samplestore.torch._collator import Collated, Collator


class Driver:
    """Follows a hand-written loop: each goes on from the loader's position."""

    def __init__(self, loader: Loader, collator: Collator) -> None:
        self.loader, self.collator = loader, collator
        self.cursor, self.stream = loader._cursor, loader._stream
        self._over_until_move: int | None = None  # the cursor's moves, if the next loop's epoch is over

    def loop(self, evaluation: bool | None) -> Iterator[Any]:
        return (step.result for step in (self.evaluate if evaluation else self.train)(""))

    def set_epoch(self, epoch: int) -> None:
        """Moves to an epoch's start, unless a restored position has already had some or all of that epoch."""
        self._over_until_move = None
        if self.stream.epochs is not None:  # one loop takes them all
            return
        place = self.cursor.place
        if place != self.cursor.origin or place[1] < epoch:
            self.cursor.place = self.stream.start_of_epoch(epoch, place)
        elif place[1] > epoch:
            self._over_until_move = self.cursor.moves

    def skip(self, count: int) -> None:
        """Moves to the batch that a loop from the start of the epoch would give after so many."""
        if self.stream.epochs is not None:
            self.cursor.place = self.stream.place_of_step(count)
            return
        if self._is_over() or self._is_restored_after_epoch_of(count):
            self._over_until_move = self.cursor.moves
            return
        start = self.stream.start_of_epoch(self.cursor.place[1], self.cursor.place)
        place = self.stream.place_of_step(start[0] + count)
        if place[1:] > (start[1] + 1, 0):
            raise InvalidError(
                f"epoch {start[1]} has fewer than the {count} batches that are to be skipped. To count batches "
                "over all epochs, give the loader epochs=0, or use samplestore.transformers.Trainer"
            )
        self.cursor.place = place
        if place[1] > start[1]:
            self._over_until_move = self.cursor.moves

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def train(self, fill: Fill) -> Generator[Collated]:
        """Yields the steps from the position on, and moves it."""
        is_over, self._over_until_move = self._is_over(), None
        if not is_over:
            yield from self.loader._follow(lambda place: self.collator.read(self.span(place, fill)))

    def evaluate(self, fill: Fill) -> Generator[Collated]:
        """Yields the same steps every time, and moves nothing."""
        self.loader._check_open()
        start = self.stream.start_of_epoch(self.cursor.origin[1], self.cursor.origin)
        with contextlib.closing(self.collator.read(self.loader._span(start, fill))) as steps:
            yield from (step for _, step in steps)

    def span(self, place: Place, fill: Fill) -> Span:
        return self.loader._span(place, fill)

    def _is_over(self) -> bool:
        return self._over_until_move == self.cursor.moves

    def _is_restored_after_epoch_of(self, batches: int) -> bool:
        """A script that saved after an epoch's last batch skips all of that epoch, and means not the next."""
        step, epoch, offset = self.cursor.place
        if offset or not epoch or self.cursor.place != self.cursor.origin:
            return False
        return self.stream.start_of_epoch(epoch - 1)[0] + batches == step
