"""What an open store keeps in this process: the positions that the trainer has reached."""

import contextlib
import os
import threading
import weakref
from typing import Any

from samplestore import _server
from samplestore._arrow import NO_BODY
from samplestore._errors import ClosedError, InvalidError, ServerError
from samplestore._position import Cursor, Place, place_of, place_to_json


class Session:
    """It is apart from Store, so that it can still be closed once that has been collected."""

    def __init__(self, **options: Any) -> None:
        self._child, self._process = _server.acquire(), os.getpid()
        self._named: dict[str, Cursor] = {}
        self._cursors: weakref.WeakSet[Cursor] = weakref.WeakSet()
        self._closed = False
        self._running: dict[int, str] = {}  # the call to run that each thread is in
        self.server = self._child.server
        try:
            self._store = _server.Handle(self.server, _server.Handle(self.server).call("open", **options))
        except BaseException:
            _server.release(self._child)
            raise

    def handle(self, owner: object) -> _server.Handle:
        """Returns a handle to the store, which keeps its owner alive, as do those that it adopts."""
        handle = _server.Handle(self.server, needs=owner)
        handle.number = self._store.number
        return handle

    def cursor(self, name: str | None, saved: Place, restart: bool) -> Cursor:
        """Returns the cursor of a name, which is ahead of the server's if it exists."""
        if name and restart:
            self.end_cursor(name, "restarted through another handle")
        cursor = self._named.setdefault(name, Cursor(saved)) if name else Cursor(saved)
        self._cursors.add(cursor)
        return cursor

    def end_cursor(self, name: str, why: str) -> None:
        if name in self._named:
            self._named.pop(name).ended = f"loader {name!r} was {why}"

    def run(self, op: str, inputs: _server.Inputs | None = None, /, **args: Any) -> Any:
        """Makes a call that saves or replaces the run state."""
        if self._closed:
            raise ClosedError("the store is closed")
        if os.getpid() != self._process:
            raise InvalidError(f"only the process that opened the store knows its positions, and can {op}")
        self._check_not_interrupting(op)
        try:
            self._running[threading.get_ident()] = op
            return self._run(op, inputs, args)
        finally:
            self._running.pop(threading.get_ident(), None)

    def _check_not_interrupting(self, op: str) -> None:
        """The server takes these calls in turn, and the interrupted one may be waiting for this thread."""
        if interrupted := self._running.get(threading.get_ident()):
            raise InvalidError(
                f"cannot {op} in the middle of a {interrupted}; let a signal's handler set a flag for the loop"
            )

    def _run(self, op: str, inputs: _server.Inputs | None, args: dict[str, Any]) -> Any:
        positions = {name: place_to_json(cursor.place) for name, cursor in self._named.copy().items()}
        result = self._store.send(op, NO_BODY, inputs, positions=positions, **args).result
        for name, position in (result or {}).get("positions", {}).items():
            if name in self._named:
                self._named[name].move(place_of(position))
        return result

    def close(self, quietly: bool = False) -> None:
        """Does nothing in a fork. If quietly, a dead server is no error. After another failure it can be repeated."""
        if self._closed or os.getpid() != self._process:
            return
        self._check_not_interrupting("close")
        try:
            try:
                self.run("close")
            except ClosedError:  # an earlier call released the file, and this gives its outcome
                self._store.call("close")
        except ServerError:
            self._end()
            if not quietly:
                raise
        else:
            self._end()

    def abort(self) -> None:
        """Is close, but saves nothing."""
        if self._closed or os.getpid() != self._process:
            return
        self._check_not_interrupting("abort")
        with contextlib.suppress(ServerError):
            self._store.call("abort_store")
        self._end()

    def dispose(self) -> None:
        """Closes a store that its program can no longer reach."""
        try:
            self.close(quietly=True)
        finally:
            self.abort()

    def _end(self) -> None:
        self._closed = True
        for cursor in list(self._cursors):
            cursor.ended = "the store is closed"
        _server.release(self._child)
