"""A loader inside the workers of PyTorch's own DataLoaders.

Workers take steps in turn, as the DataLoader takes their batches. It gives them no way to move the
loader in the trainer's process, so each leaves a note with the server of the epoch that it took.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from samplestore._batch import Batch
from samplestore._errors import ClosedError, InvalidError, ServerError
from samplestore._position import Cursor, Place, place_of, place_to_json
from samplestore._ranks import Shard
from samplestore._stream import Span, Stream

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

    def state(self) -> dict[str, Any]:
        return {**place_to_json(self.place), "turn": self.turn, "turns": self.worker.workers, "epochs": self.epochs}


class Shifts:
    """Plans one loader's shifts, and keeps their notes."""

    def __init__(self, stream: Stream, cursor: Cursor, name: str | None) -> None:
        self._stream, self._cursor, self._name = stream, cursor, name
        self.current: Shift | None = None
        """This process's, if it is a worker."""

    def batches(self, worker: Worker, shard: Shard) -> Iterator[Batch]:
        if self.current is None or self.current.started:
            self.current = self._plan(worker)
        self.current.started = True
        self._leave_note(self.current)
        return self._read(self.current, shard)

    def _read(self, shift: Shift, shard: Shard) -> Iterator[Batch]:
        span = Span(shift.place, shift.epochs, shard)
        for place, batch in self._stream.read(span, shift.turn, shift.worker.workers):
            shift.place = place
            yield batch
        shift.finished = True
        self._leave_note(shift)

    def state(self, worker: Worker) -> dict[str, Any]:
        if self.current is None or self.current.finished:
            self.current = self._plan(worker)
        return {"stream": self._stream.identity, **self.current.state()}

    def restore(self, worker: Worker, state: dict[str, Any]) -> None:
        if state["turns"] != worker.workers:
            raise InvalidError(f"the state is of {state['turns']} workers, not {worker.workers}; {USE_OURS}")
        epochs = state["epochs"] if self._stream.epochs is None else self._stream.epochs
        self.current = Shift(worker, place_of(state), state["turn"], epochs)
        self._leave_note(self.current)

    def have_read_on(self) -> bool:
        """Reports whether workers have passed the loader's position, which is then not the trainer's."""
        if self._name or "torch.utils.data" not in sys.modules:
            return False
        try:
            return bool(self._notes())
        except ClosedError, ServerError:  # a position outlasts its store
            return False

    def next_loop(self, worker: Worker | None = None) -> Place:
        """Returns where a loop starts, after those that any number of workers have made."""
        # The notes of this worker's fellows may already be of the loop that is starting.
        notes = self._notes().items()
        earlier = [n for by, n in notes if worker is None or n["turns"] != worker.workers or by == str(worker)]
        if not earlier:
            return self._cursor.place
        last = max(earlier, key=lambda note: (note["epochs"], note["step"]))
        place = self._stream.start_of_epoch(last["epochs"], place_of(last))
        if self._stream.epochs is not None and (not last["epochs"] or last["step"] + last["turns"] <= place[0]):
            raise InvalidError(
                f"a DataLoader's workers cannot tell where the last loop stopped; {USE_OURS}, "
                "or leave out epochs, so that each loop takes the next"
            )
        return place

    def _plan(self, worker: Worker) -> Shift:
        """Returns the shift after the last loop's, or else the one from the loader's position."""
        if self._name:
            raise InvalidError(
                f"checkpoints could not follow loader {self._name!r} through these workers; {USE_OURS}, "
                'or give name="" and save the state of the StatefulDataLoader'
            )
        place = self.next_loop(worker)
        return Shift(worker, place, (place[0] + worker.number) % worker.workers, self._stream.end_epoch(place))

    def _leave_note(self, shift: Shift) -> None:
        self._notes(writer=str(shift.worker), value=shift.state())

    def _notes(self, **note: Any) -> dict[str, Any]:
        """Returns each worker's latest, after adding one if it is given. Moving the loader makes all void."""
        topic = f"{self._cursor.place} {self._cursor.moves}"
        return self._stream.handle.call("note", topic=topic, **note) or {}
