"""Where a loader is."""

from typing import Any, NamedTuple

type Place = tuple[int, int, int]
"""A Position as a plain tuple, which is quicker to make."""

START: Place = (0, 0, 0)


class Position(NamedTuple):
    """The place of a batch in a stream. It is the same on all ranks."""

    step: int
    """Batches before this one, in all epochs."""
    epoch: int
    offset: int
    """Rows of the epoch before this batch."""


def place_of(saved: dict[str, Any]) -> Place:
    return int(saved["step"]), int(saved["epoch"]), int(saved["offset"])


def place_to_json(place: Place) -> dict[str, int]:
    return dict(zip(Position._fields, place, strict=True))


class Cursor:
    """The position after the last batch that the trainer received. Loaders of one name share one."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.origin = place
        """Where it was opened, or last moved to."""
        self.moves = 0
        """Counts the changes that were asked for: by seek, load_state_dict, resume or rollback."""
        self.drained = 0
        """Counts the loops that took batches and reached their end."""
        self.ended = ""
        """Why it can no longer be used, if so."""

    def move(self, place: Place) -> None:
        self.place = self.origin = place
        self.moves += 1
