"""What the model test knows of stores, and the rules by which saved work may go."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import samplestore

RESERVOIRS = ("replay", "demos")
CAPACITY = 1000
"""More than a history adds, so that no sample is replaced."""
KEPT_COPIES = 5


class Position(NamedTuple):
    seed: int = 0
    """0 if there is no loader."""
    step: int = 0

    def matches(self, other: Position) -> bool:
        """Takes a missing loader for any loader at step 0."""
        return self.step == other.step and (self.seed == other.seed or 0 in (self.seed, other.seed))


class Buffer(NamedTuple):
    """A reservoir's contents. A missing or empty one has capacity 0."""

    capacity: int = 0
    samples: tuple[int, ...] = ()


class Run(NamedTuple):
    position: Position = Position()
    replay: Buffer = Buffer()
    demos: Buffer = Buffer()

    def matches(self, other: Run) -> bool:
        return self.position.matches(other.position) and self[1:] == other[1:]

    def buffer(self, name: str) -> Buffer:
        return self.replay if name == "replay" else self.demos

    def holding(self, name: str, buffer: Buffer) -> Run:
        return self._replace(replay=buffer) if name == "replay" else self._replace(demos=buffer)

    def samples(self) -> set[int]:
        return {*self.replay.samples, *self.demos.samples}


class Entry(NamedTuple):
    """A checkpoint. Its time tells it from those of other stores, which give out the same ids."""

    id: int
    time: datetime
    origin: str
    name: str
    model: int
    """Its step and its blob; 0 for none."""

    def is_counted(self) -> bool:
        return self.origin == "checkpoint" and not self.name

    def is_copy(self) -> bool:
        return self.origin in ("rollback", "amend")


class Outlook(NamedTuple):
    """What resume must do."""

    run: Run = Run()
    """The newest checkpoint's, with what was prepared since."""
    ahead: bool = False
    """Whether that has samples of training which followed the checkpoint."""
    blind: bool = False
    """Whether the training was by a program that had not resumed, whose position goes with the samples."""

    def matches(self, other: Outlook) -> bool:
        return self.run.matches(other.run) and self[1:] == other[1:]


class State(NamedTuple):
    """What a store or the remote has saved."""

    datasets: frozenset[str] = frozenset()
    head: Run = Run()
    checkpoints: tuple[Entry, ...] = ()
    keep: int = 5
    reservoirs: frozenset[str] = frozenset()
    outlook: Outlook = Outlook()
    """The model's alone."""

    @property
    def base(self) -> Entry | None:
        """The checkpoint that resume starts from."""
        return next((entry for entry in reversed(self.checkpoints) if entry.origin != "automatic"), None)

    @property
    def model(self) -> int:
        return self.base.model if self.base else 0

    def matches(self, other: State) -> bool:
        return self.head.matches(other.head) and (self.datasets, self.checkpoints) == (
            other.datasets,
            other.checkpoints,
        )


def position_of(loader: samplestore.Loader) -> Position:
    return Position(json.loads(loader.state_dict()["stream"])["spec"]["seed"], loader.position.step)


def buffer_of(reservoir: samplestore.Reservoir) -> Buffer:
    stats = reservoir.stats
    if not stats.held:
        return Buffer()
    return Buffer(stats.capacity, tuple(map(int, reservoir.read_slots(range(stats.held)).data)))


@dataclass
class Ledger:
    """What one history has made, and what a stated rule has dropped from any copy."""

    seeds: list[int] = field(default_factory=lambda: [1])
    runs: dict[Entry, Run] = field(default_factory=dict)
    """What each checkpoint must give. A resume, rollback or pull of it checks that."""
    reservoirs: dict[Entry, frozenset[str]] = field(default_factory=dict)
    """Those that each checkpoint has, if only empty."""
    parents: dict[int, int] = field(default_factory=dict)
    """The model that each was trained from."""
    dropped: set[Entry] = field(default_factory=set)
    dropped_samples: set[int] = field(default_factory=set)

    def look(self, path: Path) -> State:
        """Reads what the store at path has saved, beside its writer if it has one."""
        if not path.exists():
            return State()
        with samplestore.open(path, read_only=True) as store:
            objects = store.list()
            head = Run(self._position(store) if ("main", "loader") in objects else Position())
            reservoirs = frozenset(name for name, kind in objects if kind == "reservoir")
            for name in reservoirs:
                head = head.holding(name, buffer_of(store.reservoir(name)))
            datasets = frozenset(name for name, kind in objects if kind == "dataset")
            return State(datasets, head, tuple(map(_entry, store.checkpoints())), store.keep, reservoirs)

    def _position(self, store: samplestore.Store) -> Position:
        for seed in reversed(self.seeds):
            try:
                return position_of(store.loader("train", 2, seed=seed, name="main"))
            except samplestore.MismatchError:
                continue
        raise AssertionError("the loader has settings that nobody gave it")

    def samples(self, *states: State) -> set[int]:
        runs = [run for state in states for run in [state.head, *map(self.runs.__getitem__, state.checkpoints)]]
        return {sample for run in runs for sample in run.samples()}

    def _led_to(self, earlier: int, later: int) -> bool:
        while later > earlier:
            later = self.parents[later]
        return later == earlier

    def apply_retention(self, after: State, *before: State) -> None:
        """Notes the checkpoints that have gone by retention, and their samples."""
        known = {entry for state in (after, *before) for entry in state.checkpoints}
        for entry in known - set(after.checkpoints):
            if entry.is_counted() and not (entry.model and self._led_to(entry.model, after.model)):
                in_its_place = sum(other.is_counted() for other in after.checkpoints)
            else:
                in_its_place = sum(other.is_counted() and other.id > entry.id for other in known)
            if not entry.name and 0 < after.keep <= in_its_place:
                self.dropped.add(entry)
                self.dropped_samples |= self.runs[entry].samples()

    def assert_kept(self, before: State, *after: State) -> None:
        """All that before had is in one of the others, or was dropped by a stated rule."""
        enough_copies = sum(entry.is_copy() for entry in after[0].checkpoints) >= KEPT_COPIES
        for entry in set(before.checkpoints).difference(self.dropped, *(state.checkpoints for state in after)):
            made_by_resume = entry.origin in ("automatic", "amend") or (entry.is_counted() and not entry.model)
            assert made_by_resume or (entry.is_copy() and enough_copies), f"{entry} is lost"
            self.dropped.add(entry)
        assert self.samples(before) <= self.samples(*after) | self.dropped_samples, "samples are lost"
        assert not before.datasets.difference(*(state.datasets for state in after)), "datasets are lost"


def _entry(checkpoint: samplestore.Checkpoint) -> Entry:
    if checkpoint.step and checkpoint.origin != "automatic":
        assert checkpoint.blob("model") == b"%d" % checkpoint.step
    return Entry(checkpoint.id, checkpoint.time, checkpoint.origin, checkpoint.name, checkpoint.step)
