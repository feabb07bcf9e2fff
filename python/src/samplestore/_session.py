"""What an open store keeps in this process: the positions that the trainer has reached."""

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from samplestore import _server
from samplestore._background import Outcome
from samplestore._errors import ChangedError, ClosedError, Error, InvalidError, ServerError
from samplestore._position import Cursor, Place, place_of, place_to_json


class Session:
    """It is apart from Store, so that it can still be closed once that has been collected."""

    def __init__(self, **options: Any) -> None:
        self._child, self._process = _server.acquire(), os.getpid()
        self._named: dict[str, Cursor] = {}
        self._cursors: weakref.WeakSet[Cursor] = weakref.WeakSet()
        self._closed = False
        self._knows_file_is_gone = False  # a close has told the program
        self._running: dict[int, str] = {}  # the call that each thread is in
        self._lock = threading.Lock()
        self._calls = itertools.count(1)
        self._in_doubt = 0  # the number of a restore whose positions have not been taken
        self._pending: Outcome | None = None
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

    def cursor(self, name: str | None, saved: Place) -> Cursor:
        """Returns the cursor of a name, which is ahead of the server's if it exists."""
        cursor = self._named.setdefault(name, Cursor(saved)) if name else Cursor(saved)
        self._cursors.add(cursor)
        return cursor

    def end_cursor(self, name: str, why: str) -> None:
        if name in self._named:
            self._named[name].ended = f"loader {name!r} was {why}"
            del self._named[name]

    def restart[T](self, name: str, reopen: Callable[[], T]) -> T:
        """Restarts a loader. Meanwhile the server alone has its position, so an interrupt leaves one or the other."""
        cursor = self._named.get(name)
        if cursor is None:
            return reopen()
        self.run("set_positions")
        self.end_cursor(name, "restarted through another handle")
        try:
            return reopen()
        except Error:
            cursor.ended, self._named[name] = "", cursor
            raise

    def run(self, op: str, /, **args: Any) -> Any:
        """Makes a call that saves the run state."""
        return self._in_turn(op, lambda: self._store.call(op, **self._run_args(), **args))

    def restore(self, op: str, /, **args: Any) -> Any:
        """Makes a call that replaces the run state. If it is interrupted, all of that has gone back or none."""

        def go_back() -> Any:
            run_args = self._run_args()
            try:
                self._in_doubt = run_args["call"]
                result = self._store.call(op, **run_args, **args)
                self._move(result.get("positions", {}))
            except BaseException:
                with contextlib.suppress(Error):  # the next call tries again
                    self._settle()
                raise
            return result

        return self._in_turn(op, go_back)

    def checkpoint(self, owner: object, inputs: _server.Inputs, background: bool, /, **args: Any) -> Outcome:
        """Takes the run state now. In the background, a thread sends the inputs."""

        def begin() -> Outcome:
            call = self._store.start("checkpoint", inputs, **self._run_args(), **args)
            outcome = Outcome(call, background, owner)
            self._pending = outcome if background else None
            return outcome

        return self._in_turn("checkpoint", begin)

    def await_checkpoint(self) -> None:
        """Waits for one in the background, and raises its failure if nobody has seen that."""
        self._in_turn("checkpoint", lambda: None)

    def await_copyable(self, op: str) -> None:
        """Is await_checkpoint for a push or backup, which takes no turn, so that later checkpoints go on beside it."""
        if os.getpid() != self._process:
            return
        if self._running.get(threading.get_ident()) == "checkpoint":  # the server would wait for this thread's blobs
            self._check_not_interrupting(op)
        if pending := self._pending:
            pending.raise_if_unseen()

    def _in_turn[T](self, op: str, action: Callable[[], T]) -> T:
        """Lets one call at a time read or move the positions, once all earlier calls have ended.

        It is no context manager, since an interrupt on entering or leaving one would keep the turn.
        """
        if self._closed:
            raise ClosedError("the store is closed")
        if os.getpid() != self._process:
            raise InvalidError(f"only the process that opened the store knows its positions, and can {op}")
        self._check_not_interrupting(op)
        thread = threading.get_ident()
        try:
            self._running[thread] = op
            with self._lock:
                if self._pending:
                    self._pending.raise_if_unseen()
                self._settle()
                return action()
        finally:
            del self._running[thread]

    def _check_not_interrupting(self, op: str) -> None:
        """The interrupted call has the turn, and is waiting for this thread."""
        if interrupted := self._running.get(threading.get_ident()):
            raise InvalidError(
                f"cannot {op} in the middle of a {interrupted}; let a signal's handler set a flag for the loop"
            )

    def _run_args(self) -> dict[str, Any]:
        positions = {name: place_to_json(cursor.place) for name, cursor in self._named.copy().items()}
        return {"call": next(self._calls), "positions": positions}

    def _settle(self) -> None:
        """Learns what became of a restore whose reply was missed."""
        if self._in_doubt:
            self._move(self._store.call("outcome", call=next(self._calls), of=self._in_doubt) or {})

    def _move(self, positions: dict[str, Any]) -> None:
        for name, position in positions.items():
            if name in self._named:
                self._named[name].move(place_of(position))
        self._in_doubt = 0

    def close(self, quietly: bool = False) -> None:
        """Does nothing in a fork. If quietly, a dead server is no error. After another failure it can be repeated."""
        if self._closed or os.getpid() != self._process:
            return
        self._check_not_interrupting("close")
        try:
            try:
                self.run("close")
            except ClosedError:  # an earlier call released the file, and this gives its outcome
                self._store.call("close", call=next(self._calls))
        except ServerError:
            self._end()
            if not quietly:
                raise
        except ChangedError:
            self._knows_file_is_gone = True
            raise
        else:
            self._end()

    def abort(self) -> None:
        """Is close, but saves nothing."""
        if self._closed or os.getpid() != self._process:
            return
        self._check_not_interrupting("abort")
        if self._pending:
            self._pending.wait()
        with contextlib.suppress(ServerError):
            self._store.call("abort_store")
        self._end()

    def dispose(self) -> None:
        """Closes a store that its program can no longer reach."""
        was_told = self._knows_file_is_gone
        try:
            self.close(quietly=True)
        except ChangedError:
            if not was_told:
                raise
        finally:
            self.abort()

    def _end(self) -> None:
        self._closed = True
        for cursor in list(self._cursors):
            cursor.ended = "the store is closed"
        _server.release(self._child)
