"""A loader's stream of batches, apart from any position in it."""

import json
from collections.abc import Generator
from typing import Any, Literal, NamedTuple

from samplestore._batch import Batch, Block
from samplestore._errors import InvalidError, MismatchError
from samplestore._position import START, Place, place_of, place_to_json
from samplestore._ranks import Shard
from samplestore._server import Handle
from samplestore._sources import Source

type Feed[T] = Generator[tuple[Place, T]]
"""Yields items in step order, each with the position that follows it."""

type Fill = Literal["", "empty", "short", "skip"]
"""Which shares get repeats of their batch's rows: none, those that have no row, or all of a short batch.

With "skip" none does, and an empty share is left out.
"""


class Span(NamedTuple):
    """The batches of one loop on one rank."""

    start: Place
    end_epoch: int
    """The epoch before which it stops, 0 for never."""
    shard: Shard
    fill: Fill = ""


class Stream:
    def __init__(self, handle: Handle, about: dict[str, Any], source: Source, seed: int, epochs: int | None) -> None:
        self.handle, self.source, self.seed = handle, source, seed
        self.epochs = epochs
        """How many one loop takes: 0 for all, and None for the rest of one."""
        self.batch: int | None = about["batch"] or None
        """The size of a full batch on all ranks together, unless it varies."""
        self.steps_per_epoch: int | None = about["steps_per_epoch"] or None
        self.is_in_order = all(
            link.keys() <= {"sequential", "list"} for link in _links(about["state"]["spec"]["order"])
        )
        """Whether nothing in its order is random."""
        self.identity = json.dumps({key: value for key, value in about["state"].items() if key != "position"})

    def read(self, span: Span, turn: int = 0, turns: int = 1) -> Feed[Batch]:
        """Yields the span's batches whose step leaves turn when divided by turns."""
        schema, labels = self.source.schema, self.source._label_table()
        steps = {"from": place_to_json(span.start), "epochs": span.end_epoch, "turn": turn, "turns": turns}
        parts = self.handle.parts(
            "batches", **steps, shard=span.shard._asdict(), fill="" if span.fill == "skip" else span.fill
        )
        try:
            for part, body in parts:
                block, first = Block(part, body, schema, labels), 0
                for step in part["steps"]:
                    if step[0] or span.fill != "skip":
                        yield (step[1] + 1, step[5], step[6]), Batch(block, first, step)
                    first += step[0]
        finally:
            parts.close()

    def end_epoch(self, place: Place) -> int:
        """Returns the epoch before which a loop from a place stops, 0 for never."""
        return place[1] + 1 if self.epochs is None else self.epochs

    def place_of_step(self, step: int) -> Place:
        return place_of(self.handle.call("seek", step=step))

    def start_of_epoch(self, epoch: int, known: Place = START) -> Place:
        """If epochs vary in length, their batches are counted, from a known place if that is early enough."""
        if known[1:] == (epoch, 0):
            return known
        earlier = known if known[1] < epoch else START
        return place_of(self.handle.call("epoch_start", **{"from": place_to_json(earlier)}, epoch=epoch))

    def next_epoch_unless_at_start(self, place: Place) -> Place:
        return self.start_of_epoch(place[1] + 1, place) if place[2] else place

    def state_at(self, place: Place) -> dict[str, Any]:
        return {"stream": self.identity, **place_to_json(place)}

    def place_in(self, state: dict[str, Any]) -> Place:
        """Raises MismatchError for a state of another spec or other data."""
        try:
            identity, place = json.loads(state["stream"]), place_of(state)
        except (KeyError, TypeError, ValueError) as error:
            raise InvalidError(f"this is not a loader's state_dict: {error!r}") from None
        try:
            self.handle.call("set_state", **identity, position=place_to_json(place))
        except MismatchError as error:  # its advice is for a named loader
            raise MismatchError(str(error).partition("; to start again")[0]) from None
        return place


def _links(order: Any) -> list[dict[str, Any]]:
    return order if isinstance(order, list) else [order]
