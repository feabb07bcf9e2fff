"""The calls of the model test on one store, each with what it must do when it returns and when it is cut short."""

import itertools
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest
from model_program import Cut, Fault, FaultKind, Program
from model_state import RESERVOIRS, Buffer, Entry, Ledger, Outlook, Position, Run, State

import samplestore

FAULTS: tuple[FaultKind, ...] = ("interrupt",) * 6 + ("kill", "kill both")


class Ambiguous(Exception):
    """Two orders of calls lead to what the model sees, and resume differently, so the history ends here."""


@dataclass
class World:
    random: random.Random
    remote: Path
    pushed: State = field(default_factory=State)
    ledger: Ledger = field(default_factory=Ledger)
    lengths: dict[str, int] = field(default_factory=dict)
    numbers: itertools.count[int] = field(default_factory=lambda: itertools.count(2))

    def one_in(self, n: int) -> bool:
        return self.random.randrange(n) == 0


@dataclass
class Open:
    """What the model knows of a program that has the store open."""

    run: Run
    keep: int
    training: bool = False
    has_loader: bool = False
    capacities: dict[str, int] = field(default_factory=dict)
    """Of the open reservoirs, when they were opened."""
    pending: tuple[int, Run] | None = None
    restarted: bool = False
    """Since the last save."""
    moved: bool = False
    filled: bool = False


class Machine:
    def __init__(self, world: World, path: Path) -> None:
        self.world, self.ledger, self.path = world, world.ledger, path
        self.saved = State()
        self.program: Program | None = None
        self.live = Open(Run(), 0)

    @property
    def is_open(self) -> bool:
        return bool(self.program and self.program.alive)

    def call(self, name: str, *args: object) -> Any:
        assert self.program
        print(self.path.name, name, *args)
        return self.program.call(name, *args)

    def attempt(self, name: str, *args: object) -> Any:
        """Makes a call that may be cut short, and then returns Cut once the server is done with it."""
        assert self.program
        fault = None
        if self.world.one_in(4):
            after = self.world.random.randrange(self.world.lengths.get(name, 200))
            fault = Fault(self.world.random.choice(FAULTS), after)
        print(self.path.name, name, *args, fault or "")
        try:
            return self.program.call(name, *args, fault=fault)
        except Cut:
            print("  cut short")
        if name in ("open", "pull"):
            self.program.kill()  # a script that has no store yet ends
        elif self.is_open:
            self.program.call("await_server")
        return Cut

    def sees(self, run: Run) -> bool:
        assert self.program
        position, buffers = self.program.call("handles")
        same_position = position is None or position.matches(run.position)
        return same_position and all(buffer == run.buffer(name) for name, buffer in buffers.items())

    def check(self) -> None:
        """Ends each step."""
        if self.is_open:
            assert self.sees(self.live.run), f"the program does not see {self.live.run}"
            return
        if self.live.pending:
            self._end_checkpoint(acknowledged=False)
        self.assert_unchanged()

    def assert_unchanged(self) -> None:
        now = self.ledger.look(self.path)
        assert now.matches(self.saved), f"{now} is not {self.saved}"

    def start(self) -> None:
        self.program = Program(self.world.lengths)

    def kill(self) -> None:
        if self.program:
            print(self.path.name, "ends")
            self.program.kill()

    def open(self) -> None:
        keep, is_new = self.world.random.choice([None] * 7 + [1, 2, 3, -1]), not self.path.exists()
        self.start()
        self.live = Open(self.saved.head, keep or self.saved.keep)
        if is_new:
            self.call("open", self.path, keep)
            self.call("write_dataset", "train")
            self.saved = self.saved._replace(datasets=frozenset(["train"]), keep=self.live.keep)
        elif self.attempt("open", self.path, keep) is not Cut and self.world.one_in(2):
            self.resume()

    def write_dataset(self) -> None:
        name = f"set{next(self.world.numbers)}"
        if not self.settle():
            return
        if self.attempt("write_dataset", name) is not Cut or name in self.ledger.look(self.path).datasets:
            self.saved = self.saved._replace(datasets=self.saved.datasets | {name}, keep=self.live.keep)

    def _change(self, changed: Run, name: str, *args: object) -> None:
        """Makes a call that changes the run state wholly or not at all, and saves nothing."""
        if self.attempt(name, *args) is not Cut or (self.is_open and self.sees(changed)):
            self.live.run = changed

    def train(self) -> None:
        self.consume()
        if self.is_open:
            self.fill("replay")

    def consume(self) -> None:
        if "train" not in self.saved.datasets:
            return
        seed, step = self.live.run.position.seed or 1, self.live.run.position.step
        if not self.live.has_loader:
            self.call("bind", seed, False)
            self.live.has_loader, self.live.run = True, self.live.run._replace(position=Position(seed, step))
        base = self.saved.base
        is_read_by_training = bool(base and self.ledger.runs[base].position.step and not self.live.pending)
        if self.live.training or is_read_by_training:  # otherwise it would become a collector's loader
            self._change(self.live.run._replace(position=Position(seed, step + 1)), "consume")

    def restart(self) -> None:
        if "train" not in self.saved.datasets:
            return
        was = self.live.run.position
        seed = self.world.random.choice([was.seed or 1, next(self.world.numbers)])
        self.ledger.seeds.append(seed)
        if self.attempt("bind", seed, True) is Cut:
            if not self.is_open:
                return
            try:
                self.call("bind", seed, False)
            except samplestore.MismatchError:
                self.call("bind", was.seed, False)
            wholes = self.live.run, self.live.run._replace(position=Position(seed, 0))
            assert any(map(self.sees, wholes)), "half a restart"
            self.call("bind", seed, True)
        self.live.run = self.live.run._replace(position=Position(seed, 0))
        self.live.has_loader = self.live.restarted = True

    def _open_reservoir(self, name: str) -> Buffer:
        was = self.live.run.buffer(name)
        if name not in self.live.capacities or not was.samples:
            self.live.capacities[name] = self.call("open_reservoir", name)
        return Buffer(was.capacity or self.live.capacities[name], was.samples)

    def fill(self, name: str = "") -> None:
        name = name or self.world.random.choice(RESERVOIRS)
        was, samples = self._open_reservoir(name), tuple(itertools.islice(self.world.numbers, 2))
        self._change(self.live.run.holding(name, was._replace(samples=was.samples + samples)), "add", name, samples)

    def resize(self) -> None:
        """It is only ever preparation."""
        name = self.world.random.choice(RESERVOIRS)
        if self.live.run.buffer(name).samples and not (self.live.training or self.live.pending):
            resized = self._open_reservoir(name)._replace(capacity=1000 + next(self.world.numbers))
            self._change(self.live.run.holding(name, resized), "resize", name, resized.capacity)

    def _flushed(self) -> State:
        """Returns what a call that saves the run state leaves."""
        base, outlook = self.saved.base, self.saved.outlook
        if not base:
            outlook = Outlook(self.live.run)
        elif not self.live.training:
            outlook = self._prepared(base)
        self.live.restarted = False
        return self.saved._replace(head=self.live.run, keep=self.live.keep, outlook=outlook)

    def _prepared(self, base: Entry) -> Outlook:
        live, last, (run, ahead, blind) = self.live, self.saved.head, self.saved.outlook
        step = last.position.step
        if live.restarted:
            run, step = run._replace(position=Position(live.run.position.seed, 0)), 0
        live.moved |= live.run.position.step != step
        for name in RESERVOIRS:
            now, kept = live.run.buffer(name), run.buffer(name)
            if now.samples != last.buffer(name).samples:
                ahead, run = ahead or kept != last.buffer(name), run.holding(name, now)
                live.filled |= name in self.ledger.reservoirs[base]
            elif now.capacity != last.buffer(name).capacity and kept.samples:
                run = run.holding(name, kept._replace(capacity=now.capacity))
        blind |= live.moved and live.filled and base.model != 0
        return Outlook(run, ahead or blind, blind)

    def _either(self, flushed: State, now: State) -> None:
        """Takes what a call that was cut short has saved: all of the run state, or none of it."""
        fits = [state for state in (flushed, self.saved) if now.matches(state)]
        assert fits, f"{now} is neither {flushed} nor {self.saved}"
        if not self.is_open and not fits[0].outlook.matches(fits[-1].outlook):
            raise Ambiguous
        self.saved = fits[0]._replace(keep=now.keep)

    def flush(self, call: str = "flush") -> None:
        if not self.settle():
            return
        flushed = self._flushed()
        if self.attempt(call) is Cut:
            self._either(flushed, self.ledger.look(self.path))
            if not self.is_open:
                return
            self.call(call)
        self.saved = flushed
        self.assert_unchanged()

    def close(self) -> None:
        self.flush("close")
        self.kill()

    def checkpoint(self) -> None:
        if not self.settle():
            return
        model, call = next(self.world.numbers), self.world.random.choice(["checkpoint", "begin_checkpoint"])
        self.live.pending = model, self.live.run
        self.ledger.parents[model] = self.saved.model
        restarted, self.live.restarted = self.live.restarted, False
        if self.attempt(call, model, f"best{model}" if self.world.one_in(10) else "") is Cut:
            made = self._end_checkpoint(acknowledged=False)
            self.live.restarted = restarted and not made
        elif call == "checkpoint":
            self._end_checkpoint(acknowledged=True)

    def settle(self) -> bool:
        """Waits for a checkpoint in the background, and returns whether the program is still there."""
        if self.live.pending:
            self._end_checkpoint(acknowledged=self.attempt("result") is not Cut or self.is_open)
        return self.is_open

    def _end_checkpoint(self, acknowledged: bool) -> bool:
        assert self.live.pending
        (model, run), self.live.pending = self.live.pending, None
        now = self.ledger.look(self.path)
        if not acknowledged and now.matches(self.saved):
            return False
        self._arrive(now, model, run)
        assert now.keep == self.live.keep
        assert now.keep < 0 or sum(entry.is_counted() for entry in now.checkpoints) <= now.keep
        return True

    def _arrive(self, now: State, model: int, run: Run) -> None:
        """Checks a call that has made a checkpoint the saved run state, and the one to resume from."""
        assert now.base
        assert now.model == model
        assert now.head.matches(run), f"{now.head} does not belong with model {model}, as {run} does"
        for entry in now.checkpoints:
            self.ledger.runs.setdefault(entry, now.head if entry == now.base else self.saved.head)
        self.ledger.reservoirs.setdefault(now.base, now.reservoirs)
        self.ledger.apply_retention(now, self.saved)
        self.ledger.assert_kept(self.saved, now)
        self.saved, self.live.training = now._replace(outlook=Outlook(now.head)), True

    def resume(self) -> None:
        if not self.settle():
            return
        flushed = self._flushed()
        run, ahead, blind = flushed.outlook
        if ahead and flushed.model:
            self._assert_refused(flushed, "resume", False)
            if self.world.one_in(2):
                self.rollback(flushed.base)
                return
        if blind:
            run = run._replace(position=flushed.head.position)
        self._go_back(flushed, flushed.model, run, "resume", ahead)

    def rollback(self, to: Entry | None = None) -> None:
        if self.settle() and self.saved.checkpoints:
            to = to or self.world.random.choice(self.saved.checkpoints)
            self._go_back(self._flushed(), to.model, self.ledger.runs[to], "rollback", to.id)

    def _assert_refused(self, flushed: State, name: str, *args: object) -> None:
        with pytest.raises(samplestore.MismatchError):
            self.call(name, *args)
        self.saved = flushed
        self.assert_unchanged()

    def _go_back(self, flushed: State, model: int, run: Run, name: str, *args: object) -> None:
        seed = self.live.run.position.seed
        if self.live.has_loader and run.position.seed not in (0, seed):
            self._assert_refused(flushed, name, *args)
            return
        was_cut = self.attempt(name, *args) is Cut
        now = self.ledger.look(self.path)
        if was_cut and (now.matches(flushed) or now.matches(self.saved)):
            self._either(flushed, now)
            if not self.is_open:
                return
            assert self.sees(self.live.run) or self.sees(run), "half of the run state has gone back"
            self.call(name, *args)
            now = self.ledger.look(self.path)
        self.saved = flushed
        self._arrive(now, model, run)
        self.live.run = now.head
        if self.live.has_loader:
            self.live.run = now.head._replace(position=Position(seed, now.head.position.step))
