"""A loader inside the workers of PyTorch's own DataLoaders.

Workers take steps in turn, as the DataLoader takes their batches. It gives them no way to move the
loader in the trainer's process, so each leaves a note with the server of the epoch that it took.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from samplestore._batch import Batch
from samplestore._errors import ClosedError, InvalidError, ServerError
from samplestore._position import Place, place_of, place_to_json
from samplestore._stream import Span

if TYPE_CHECKING:
    from samplestore._loader import Loader

USE_OURS = "use samplestore.torch.DataLoader, which moves the loader as the trainer receives batches"


class Worker(NamedTuple):
    number: int
    workers: int


def current_worker() -> Worker | None:
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return Worker(info.id, info.num_workers) if info else None


@dataclass
class Shift:
    """One worker's share of one loop over a DataLoader."""

    worker: Worker
    place: Place
    """After this worker's last batch."""
    turn: int
    epochs: int
    """The epoch before which it stops, 0 for never."""
    started: bool = False
    finished: bool = False

    @classmethod
    def plan(cls, loader: Loader, worker: Worker) -> Shift:
        """Returns the shift after the last loop's, or else the one from the loader's position."""
        if loader.name:
            raise InvalidError(
                f"checkpoints could not follow loader {loader.name!r} through these workers; {USE_OURS}, "
                'or give name="" and save the state of the StatefulDataLoader'
            )
        place = _next_loop(loader, worker)
        return cls(worker, place, (place[0] + worker.number) % worker.workers, loader._end_epoch(place))

    @classmethod
    def restore(cls, loader: Loader, worker: Worker, state: dict[str, Any]) -> Shift:
        if state["turns"] != worker.workers:
            raise InvalidError(f"the state is of {state['turns']} workers, not {worker.workers}; {USE_OURS}")
        epochs = state["epochs"] if loader._epochs is None else loader._epochs
        shift = cls(worker, place_of(state), state["turn"], epochs)
        shift._leave_note(loader)
        return shift

    def state(self) -> dict[str, Any]:
        return {
            **place_to_json(self.place),
            "turn": self.turn,
            "turns": self.worker.workers,
            "epochs": self.epochs,
        }

    def start(self, loader: Loader) -> Iterator[Batch]:
        self.started = True
        self._leave_note(loader)
        return self._batches(loader)

    def _batches(self, loader: Loader) -> Iterator[Batch]:
        span = Span(self.place, self.epochs, loader._ranks.find())
        for place, batch in loader._stream.read(span, self.turn, self.worker.workers):
            self.place = place
            yield batch
        self.finished = True
        self._leave_note(loader)

    def _leave_note(self, loader: Loader) -> None:
        loader._stream.handle.call("note", topic=_topic(loader), writer=str(self.worker), value=self.state())


def _next_loop(loader: Loader, worker: Worker | None) -> Place:
    """Returns where a loop starts, after those that any number of workers have made."""
    notes = loader._stream.handle.call("note", topic=_topic(loader)) or {}
    # The notes of this worker's fellows may already be of the loop that is starting.
    earlier = [n for by, n in notes.items() if worker is None or n["turns"] != worker.workers or by == str(worker)]
    if not earlier:
        return loader._cursor.place
    last = max(earlier, key=lambda note: (note["epochs"], note["step"]))
    place = loader._stream.start_of_epoch(last["epochs"], place_of(last))
    if loader._epochs is not None and (not last["epochs"] or last["step"] + last["turns"] <= place[0]):
        raise InvalidError(
            f"a DataLoader's workers cannot tell where the last loop stopped; {USE_OURS}, "
            "or leave out epochs, so that each loop takes the next"
        )
    return place


def left_behind(loader: Loader) -> bool:
    """Reports whether workers have read on from the loader's position, which is then not the trainer's."""
    if loader.name or "torch.utils.data" not in sys.modules:
        return False
    try:
        return bool(loader._stream.handle.call("note", topic=_topic(loader)))
    except ClosedError, ServerError:  # a position outlasts its store
        return False


def catch_up(loader: Loader) -> None:
    """Moves the loader past the loops that workers have made."""
    if left_behind(loader):
        loader._move(_next_loop(loader, None))


def _topic(loader: Loader) -> str:
    """Moving the loader makes earlier notes void."""
    return f"{loader._cursor.place} {loader._cursor.moves}"
