"""A script in a process of its own, whose calls the model test chooses, interrupts and kills."""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NamedTuple

from model_state import CAPACITY, RESERVOIRS, Buffer, Position, buffer_of, position_of
from signal_points import SignalPoints

import samplestore
from samplestore import _server

HANG = 30
"""The seconds after which a call counts as hung, and prints its stack."""

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["pytest", __name__])


type FaultKind = Literal["interrupt", "kill", "kill both"]
"""A kill of both takes the server first."""


class Fault(NamedTuple):
    kind: FaultKind
    after: int
    """How many points pass first at which Python could run a signal's handler."""


class Cut(Exception):
    """A call was interrupted or killed."""


class Script:
    """It opens the loader and each reservoir when it first needs them."""

    def __init__(self) -> None:
        self.loader: samplestore.Loader | None = None
        self.interrupts: list[KeyboardInterrupt] = []
        self.reservoirs: dict[str, samplestore.Reservoir] = {}

    def open(self, path: Path, keep: int | None) -> None:
        self.store = samplestore.open(path, keep=keep)

    def pull(self, remote: Path, path: Path, options: dict[str, Any]) -> bool:
        return samplestore.pull(remote, path, **options).ahead

    def write_dataset(self, name: str) -> None:
        self.store.write_dataset(name, [b"row"] * 7)

    def bind(self, seed: int, restart: bool) -> None:
        self.loader = self.store.loader("train", 2, seed=seed, epochs=0, name="main", restart=restart)

    def consume(self) -> int:
        assert self.loader
        return next(iter(self.loader)).step

    def open_reservoir(self, name: str) -> int:
        self.reservoirs[name] = self.store.reservoir(name, 0 if name in self.store else CAPACITY)
        return self.reservoirs[name].stats.capacity

    def add(self, name: str, samples: tuple[int, ...]) -> None:
        self.reservoirs[name].add_batch([b"%d" % sample for sample in samples])

    def resize(self, name: str, capacity: int) -> None:
        self.reservoirs[name].resize(capacity)

    def checkpoint(self, model: int, name: str) -> None:
        self.store.checkpoint(model, {"model": b"%d" % model}, name=name)

    def begin_checkpoint(self, model: int, name: str) -> None:
        self.pending = self.store.checkpoint(model, {"model": b"%d" % model}, name=name, background=True)

    def result(self) -> None:
        self.pending.result()

    def resume(self, ahead: bool) -> None:
        self.store.resume(ahead=ahead)

    def rollback(self, checkpoint: int) -> None:
        self.store.rollback(checkpoint)

    def flush(self) -> None:
        self.store.flush()

    def close(self) -> None:
        self.store.close()

    def push(self, remote: Path, force: bool) -> None:
        self.store.push(remote, force=force, prune=True)

    def await_server(self) -> None:
        """Lets what an interrupted call has begun come to its end."""
        for thread in threading.enumerate():
            if thread.name == "samplestore" and thread.is_alive():
                thread.join()
        with contextlib.suppress(samplestore.ClosedError):
            self.store.checkpoints()

    def handles(self) -> tuple[Position | None, dict[str, Buffer]]:
        position = position_of(self.loader) if self.loader else None
        return position, {name: buffer_of(self.reservoirs[name]) for name in RESERVOIRS if name in self.reservoirs}


def _strike(kind: str) -> None:
    if kind == "interrupt":
        raise KeyboardInterrupt
    if kind == "kill both" and _server._child:
        _server._child.process.kill()
    os.kill(os.getpid(), signal.SIGKILL)


def _call(script: Script, name: str, args: tuple[Any, ...], fault: Fault | None) -> tuple[Any, int]:
    """Returns the result or the exception, and how many points the call has passed."""
    points = SignalPoints(fault.after, lambda: _strike(fault.kind)) if fault else SignalPoints(-1)
    try:
        return points.run(getattr(script, name), *args), points.passed
    except KeyboardInterrupt as interrupt:
        script.interrupts.append(interrupt)  # the calls that follow are made as in its handler, which keeps its frames
        return Cut(), points.passed
    except Exception as error:
        return error, points.passed


def _serve(calls: Connection, errors: Connection, binary: str) -> None:
    os.dup2(errors.fileno(), 2)  # the server inherits it, so it ends when both have
    os.environ["SAMPLESTORE_STORECTL"] = binary
    script = Script()
    while True:
        call = calls.recv()
        faulthandler.dump_traceback_later(HANG - 1, file=2)
        calls.send(_call(script, *call))
        faulthandler.cancel_dump_traceback_later()


class Program:
    def __init__(self, lengths: dict[str, int]) -> None:
        """lengths is told how many points each kind of call has."""
        self._lengths = lengths
        self._calls, calls = _processes.Pipe()
        self._errors, errors = _processes.Pipe(duplex=False)
        self._process = _processes.Process(target=_serve, args=[calls, errors, _server.storectl()], daemon=True)
        with calls, errors:
            self._process.start()
        self.alive = True

    def call(self, name: str, *args: object, fault: Fault | None = None) -> Any:
        self._calls.send((name, args, fault))
        assert self._calls.poll(HANG), f"{name} hangs"
        try:
            result, points = self._calls.recv()
        except EOFError:
            self.kill()
            assert fault, "the program has died by itself"
            raise Cut from None
        if isinstance(result, Exception):
            raise result
        self._lengths[name] = points
        return result

    def kill(self) -> None:
        """Returns once the server has gone too."""
        if not self.alive:
            return
        self.alive = False
        self._process.kill()
        self._process.join()
        with self._calls, self._errors:
            while output := os.read(self._errors.fileno(), 4096):
                print(output.decode(errors="replace"), end="")
