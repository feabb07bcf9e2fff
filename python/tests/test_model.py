"""Seeded histories of whole scripts on several stores and a remote, with interrupts and kills at any call.

SAMPLESTORE_HISTORIES=FIRST:END chooses the seeds. Go's store/internal/histories has the same rules.
"""

import contextlib
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from model_machine import Ambiguous, Machine, World
from model_program import Cut
from model_state import Entry, Outlook, State

import samplestore

SEEDS = range(*map(int, os.environ.get("SAMPLESTORE_HISTORIES", "0:8").split(":")))
CALLS = 60


def inherit(world: World, now: State, *sources: State) -> State:
    """Gives a state that a transfer has made the outlook of the source or destination whose run it has."""
    trained = Outlook(world.ledger.runs[now.base] if now.base else now.head)
    outlooks = [state.outlook for state in sources if state.base == now.base and state.head.matches(now.head)]
    if not outlooks or now.head.matches(trained.run):
        outlooks.append(trained)
    if not all(outlook.matches(outlooks[0]) for outlook in outlooks):
        raise Ambiguous
    return now._replace(outlook=outlooks[0])


def look_at_remote(world: World) -> State:
    path = world.remote.with_name("look.db")
    with contextlib.suppress(samplestore.NotFoundError):
        samplestore.pull(world.remote, path)
    state = world.ledger.look(path)
    path.unlink(missing_ok=True)
    return state


def push(machine: Machine) -> None:
    if not machine.settle():
        return
    world, ledger, force = machine.world, machine.ledger, machine.world.one_in(15)
    try:
        sent = machine.attempt("push", world.remote, force) is not Cut
    except samplestore.ConflictError:
        assert look_at_remote(world).matches(world.pushed)
        return
    ours, before, now = machine.saved, world.pushed, look_at_remote(world)
    if sent or not now.matches(before):
        for entry in now.checkpoints:
            ledger.runs.setdefault(entry, before.head)  # the push has set that aside
        ledger.apply_retention(now, ours, before)
        if 0 < now.keep <= sum(entry.is_counted() for entry in set(ours.checkpoints) - set(before.checkpoints)):
            ledger.dropped_samples |= before.head.samples()
        ledger.assert_kept(ours, now)
        if not force:
            ledger.assert_kept(before, now)
        known = {*before.checkpoints, *ledger.dropped.difference(now.checkpoints)}
        only_amends = all(entry.origin in ("amend", "automatic") for entry in set(ours.checkpoints) - known)
        if ours.base and ours.base not in known and not (only_amends and now.base == before.base):
            assert now.base == ours.base
        elif not force:
            assert now.model == before.model
    world.pushed = inherit(world, now, ours, before)


def choose_pull(world: World) -> tuple[dict[str, Any], Entry | None]:
    """Returns options of any kind, and the checkpoint that they name."""
    kinds: list[dict[str, Any]] = [{}, {}, {"datasets": True}, {"only": "train"}, *[{"checkpoint": "latest"}] * 2]
    resumable = [entry for entry in world.pushed.checkpoints if entry.origin != "automatic"]
    named = world.random.choice(resumable) if resumable and world.one_in(6) else None
    options = {"checkpoint": named.name or named.id} if named else world.random.choice(kinds)
    return {**options, "force": world.one_in(10)}, named


def pull(machine: Machine) -> None:
    world, before = machine.world, machine.saved
    options, named = choose_pull(world)
    machine.start()
    try:
        ahead = machine.attempt("pull", world.remote, machine.path, options)
    except samplestore.NotFoundError:
        assert not world.pushed.datasets
        return
    except samplestore.ConflictError:
        assert machine.path.exists()
        return
    finally:
        machine.kill()
    now = machine.ledger.look(machine.path)
    machine.saved = now = inherit(world, now, world.pushed, before)
    if ahead is Cut and now.matches(before):
        return
    if not options["force"]:
        machine.ledger.assert_kept(before, now, world.pushed)
    assert now.datasets >= ({"train"} if "only" in options else world.pushed.datasets)
    if named:
        assert now.base == named
    elif ahead is True:
        assert now.matches(before)
    elif "only" in options or "datasets" in options:
        assert options["force"] or not before.model or now.model in (before.model, world.pushed.model)
    else:
        assert now.model == world.pushed.model
        assert now.outlook.run.matches(world.pushed.outlook.run)


def vanish(machine: Machine) -> None:
    machine.path.unlink()
    machine.saved = State()


Actions = dict[Callable[[Machine], object], int]
WITH_NO_STORE: Actions = {pull: 12, Machine.open: 1}
WHILE_CLOSED: Actions = {Machine.open: 12, pull: 5, vanish: 1}
WHILE_OPEN: Actions = {
    Machine.train: 8, Machine.consume: 1, Machine.fill: 3, Machine.resize: 1, Machine.restart: 2,
    Machine.write_dataset: 1, Machine.resume: 3, Machine.rollback: 3, Machine.checkpoint: 8, Machine.flush: 1,
    push: 5, Machine.close: 3, Machine.kill: 1,
}  # fmt: skip


def play(world: World, machines: list[Machine]) -> None:
    machine = machines[0]
    machine.open()
    for _ in range(CALLS):
        if world.pushed.datasets and world.one_in(20 if machine.is_open else 3):
            machine = world.random.choice(machines)
        actions = WHILE_OPEN if machine.is_open else WHILE_CLOSED if machine.path.exists() else WITH_NO_STORE
        world.random.choices(list(actions), list(actions.values()))[0](machine)
        machine.check()


@pytest.fixture(scope="module", autouse=True)
def _one_server(_environment: None, tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Saves starting a server for each look at a store."""
    with samplestore.open(tmp_path_factory.mktemp("model") / "idle.db"):
        yield


@pytest.mark.parametrize("seed", SEEDS)
def test_history(seed: int, tmp_path: Path) -> None:
    world = World(random.Random(seed), tmp_path / "remote")
    machines = [Machine(world, tmp_path / f"{name}.db") for name in "abc"]
    try:
        play(world, machines)
    except Ambiguous:
        pytest.skip("the model cannot tell which of two calls took effect")
    finally:
        for machine in machines:
            machine.kill()
