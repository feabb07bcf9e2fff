"""The child process, and calls to it."""

import contextlib
import json
import os
import subprocess
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from samplestore._arrow import NO_BODY, Body
from samplestore._connection import Connection, HungUp, when_collected
from samplestore._errors import BY_KIND, ClosedError, Error, ServerError

PROTOCOL = 3
MAX_IDLE_CONNECTIONS = 4
MAX_IDLE_BODY = 256 << 20
"""A connection that has carried more is not kept, since it would keep that much memory."""

T = TypeVar("T")
Progress = Callable[[int, int], object] | None
"""Is told the bytes that are done, and their total."""

Inputs = Mapping[str, Iterator[Any]]
"""The pieces of each input that the server may ask for, by name. None may be empty."""


class Reply(NamedTuple):
    result: Any
    body: Body


def storectl() -> str:
    """Returns the path of the binary."""
    return os.environ.get("SAMPLESTORE_STORECTL") or str(Path(__file__).with_name("bin") / "storectl")


class Child:
    """A running `storectl serve`. It ends when its standard input does, which only this process holds."""

    def __init__(self) -> None:
        try:
            # In a group of its own it outlives a kill of this one, and can remove its socket.
            self.process = subprocess.Popen(
                [storectl(), "serve"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                process_group=0,
            )
        except OSError as error:
            raise ServerError(f"cannot start {storectl()}: {error.strerror}; install the package with pip") from None
        _children.add(self)
        self.stores = 0
        self._socket: Path | None = None
        assert self.process.stdout
        with self.process.stdout as greeting:
            line = os.read(greeting.fileno(), 4096)
        hello = json.loads(line) if line.startswith(b"{") else {}
        if hello.get("protocol") != PROTOCOL:
            self.stop()
            raise ServerError(f"{storectl()} failed to start, or is of another release than this package")
        self.server = Server(hello["socket"], self.process)
        self._socket = Path(self.server.address)

    def let_go(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def stop(self) -> None:
        self.let_go()
        if self.process.wait() and self._socket:
            with contextlib.suppress(OSError):  # it died before it could tidy up
                self._socket.unlink()
                self._socket.parent.rmdir()


class Server:
    """The way to a child, from its parent or from any process that this was forked or pickled into."""

    def __init__(self, address: str, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self.address = address
        self.released: list[int] = []  # to go with the next request
        self._process = process
        self._idle: list[Connection] = []
        _servers.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.address,)

    def disown(self) -> None:
        """Forgets what belongs to the parent, after a fork."""
        self._idle, self.released, self._process = [], [], None

    def hang_up(self) -> None:
        self._idle.clear()

    def exchange(
        self, request: dict[str, Any], body: Body = NO_BODY, inputs: Inputs | None = None
    ) -> Generator[Reply, None, Reply]:
        """Makes a call: yields the parts of its result, and returns the rest. Closing it abandons the call."""
        connection, released = _pop(self._idle), []
        while self.released and (number := _pop(self.released)):
            released.append(number)
        failure = None
        try:
            connection = connection or Connection(self.address)
            connection.send({**request, "release": released}, body)
            while True:
                head, content = connection.receive()
                if "part" in head:
                    yield Reply(head["part"], content)
                elif "need" in head:
                    failure = _send_piece(connection, (inputs or {}).get(head["need"], iter(()))) or failure
                else:
                    break
        except BaseException as error:
            if connection:
                connection.close()
            if isinstance(error, HungUp):
                raise self._death() from None
            raise
        if len(self._idle) < MAX_IDLE_CONNECTIONS and connection.largest_body <= MAX_IDLE_BODY:
            self._idle.append(connection)
        if failure:
            raise failure
        if "error" in head:
            raise BY_KIND[head["error"]["kind"]](head["error"]["message"])
        return Reply(head.get("result"), content)

    def _death(self) -> Error:
        self.hang_up()
        if self._process is None:
            return ServerError("storectl serve has ended: it died, or the process that opened the store closed it")
        try:
            status = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return ServerError(f"storectl serve (process {self._process.pid}) cannot be reached at {self.address}")
        if status == 0:
            return ClosedError("the store is closed")
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return ServerError(
            f"storectl serve (process {self._process.pid}) {how}. "
            "Everything committed or checkpointed is safe: open the store again, and resume"
        )


def _pop(shared: list[T]) -> T | None:
    """Other threads take from the list too."""
    try:
        return shared.pop()
    except IndexError:
        return None


def _send_piece(connection: Connection, pieces: Iterator[Any]) -> Exception | None:
    """Returns what the input raised, if anything. The server undoes its work before the caller sees that."""
    try:
        piece = next(pieces, b"")
    except Exception as error:
        connection.send({"failed": True})
        return error
    connection.send({}, Body(piece))
    return None


class Handle:
    """An object in the server, which lasts as long as the Handle that was made for it. 0 is the server itself."""

    def __init__(self, server: Server, number: int = 0, needs: object = None) -> None:
        self.server, self.number = server, number
        self._needs = needs  # kept from the garbage collector, which would close it
        if number:
            when_collected(self, server.released.append, number)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_needs": None}

    def adopt(self, number: int, *others: "Handle") -> "Handle":
        """Returns the handle of an object that a call on this one has made."""
        return Handle(self.server, number, (self, *others))

    def parts(self, op: str, /, **args: Any) -> Generator[Reply, None, Reply]:
        return self.server.exchange({"op": op, "on": self.number, "args": args})

    def send(self, op: str, body: Body = NO_BODY, inputs: Inputs | None = None, /, **args: Any) -> Reply:
        return _finish(self.server.exchange({"op": op, "on": self.number, "args": args}, body, inputs), None)

    def call(self, op: str, /, **args: Any) -> Any:
        return _finish(self.server.exchange({"op": op, "on": self.number, "args": args}), None).result

    def watch(self, op: str, progress: Progress, /, **args: Any) -> Any:
        """Makes a long call. An exception, such as KeyboardInterrupt, stops the server's work."""
        return _finish(self.parts(op, **args), progress).result


def _finish(call: Generator[Reply, None, Reply], progress: Progress) -> Reply:
    try:
        while True:
            try:
                part = next(call)
            except StopIteration as end:
                reply: Reply = end.value
                return reply
            if progress:
                progress(*part.result)
    finally:
        call.close()


_lock = threading.RLock()  # guards _child, and keeps a fork from copying a pipe that is not yet listed
_child: Child | None = None
_children: "weakref.WeakSet[Child]" = weakref.WeakSet()
_servers: "weakref.WeakSet[Server]" = weakref.WeakSet()


def acquire() -> Child:
    """Returns this process's child for one more store, and starts it if there is none alive."""
    global _child
    with _lock:
        child = _child
        if child is None or child.process.poll() is not None:
            child = _child = Child()
        child.stores += 1
        return child


def release(child: Child) -> None:
    """Ends the child with its last store."""
    global _child
    with _lock:
        child.stores -= 1
        if child.stores > 0:
            return
        if _child is child:
            _child = None
    child.server.hang_up()
    child.stop()


@contextlib.contextmanager
def borrowed() -> Iterator[Handle]:
    """Gives the server for a call that needs no open store."""
    child = acquire()
    try:
        yield Handle(child.server)
    finally:
        release(child)


def _after_fork() -> None:
    global _child, _lock
    _child, _lock = None, threading.RLock()
    Connection.close_all()
    for server in list(_servers):
        server.disown()
    for child in list(_children):
        child.let_go()
        child.process.returncode = 0  # it is not this process's to wait for


os.register_at_fork(before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_after_fork)
