"""Ctrl-C at every point of one call, and then a last checkpoint from its handler."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from signal_points import SignalPoints

import samplestore

# Python reports, and drops, an interrupt that falls in a finalizer.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def interrupted_everywhere(prepare: Callable[[], object], call: Callable[[], object]) -> Iterator[None]:
    """Yields inside the handler of each interrupt."""
    for point in itertools.count():
        prepare()
        points = SignalPoints(point)
        try:
            points.run(call)
        except KeyboardInterrupt:
            yield
        if points.passed <= point:
            return


def saved_step(path: Path, seed: int) -> int | None:
    """Returns None if the saved loader has another seed."""
    with samplestore.open(path, read_only=True) as saved, contextlib.suppress(samplestore.MismatchError):
        return saved.loader("train", 2, seed=seed, name="main").position.step
    return None


def test_a_restart_is_whole_or_nothing(store: samplestore.Store, path: Path) -> None:
    def restart(seed: int) -> samplestore.Loader:
        return store.loader("train", 2, seed=seed, name="main", restart=True)

    outcomes = set()
    for _ in interrupted_everywhere(lambda: restart(1).seek(5), lambda: restart(2)):
        store.flush()
        outcomes.add((saved_step(path, 1), saved_step(path, 2)))
    assert outcomes == {(5, None), (None, 0)}


def test_a_refused_restart_leaves_the_loader_as_it_was(store: samplestore.Store, path: Path) -> None:
    loader = store.loader("train", 2, seed=1, name="main")
    with pytest.raises(samplestore.InvalidError):
        store.loader("train", -1, name="main", restart=True)
    assert next(iter(loader)).step == 0
    store.flush()
    assert saved_step(path, 1) == 1


def test_an_add_does_not_land_after_the_rollback_that_follows_it(store: samplestore.Store) -> None:
    replay = store.reservoir("replay", 10**6)
    empty, samples = store.checkpoint(1, {"model": b"1"}, name="empty"), [b"sample"] * 3
    for _ in interrupted_everywhere(lambda: None, lambda: replay.add_batch(samples)):
        assert replay.seen % len(samples) == 0
        store.rollback(empty)
        assert replay.seen == 0


@pytest.mark.parametrize("background", [False, True])
def test_a_checkpoint_can_follow_an_interrupted_one(store: samplestore.Store, background: bool) -> None:
    def checkpoint() -> None:
        if background:
            store.checkpoint(1, {"model": b"first"}, background=True).result()
        else:
            store.checkpoint(1, {"model": b"first"})

    for _ in interrupted_everywhere(lambda: None, checkpoint):
        store.checkpoint(2, {"model": b"last"})
        assert store.checkpoints()[-1].blob("model") == b"last"
