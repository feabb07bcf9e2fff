"""The child process, and calls to it."""

import contextlib
import json
import os
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from samplestore._arrow import NO_BODY, Body
from samplestore._callers import called_under
from samplestore._connection import Connection, HungUp, Refused, when_collected
from samplestore._errors import BY_KIND, ClosedError, Error, ServerError

PROTOCOL = 4
MAX_IDLE_CONNECTIONS = 4
MAX_IDLE_BODY = 256 << 20
"""A connection that has carried more is not kept, since it would keep that much memory."""

SOCKET_WAIT = 10
"""The seconds in which a living server makes its socket again, after a cleaner of temporary files has removed it."""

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
            advice = "; install the package with pip" if isinstance(error, FileNotFoundError) else ""
            raise ServerError(f"cannot start {storectl()}: {error.strerror}{advice}") from None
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
        self.server = Server(hello["socket"], self.process.pid, self.process)
        self._socket = Path(self.server.address)
        self.server.keep_reserve()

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

    def __init__(self, address: str, pid: int, process: subprocess.Popen[bytes] | None = None) -> None:
        self.address, self._pid = address, pid
        self.released: list[int] = []  # to go with the next request
        self._process = process
        self._idle: list[Connection] = []
        self._reserve: list[Connection] = []
        self._abandoned: list[Connection] = []  # whose calls the server may still be carrying out
        _servers.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.address, self._pid)

    def disown(self) -> None:
        """Forgets what belongs to the parent, after a fork."""
        self._idle, self._reserve, self._abandoned, self.released, self._process = [], [], [], [], None

    def hang_up(self) -> None:
        self._idle.clear()
        self._reserve.clear()
        self._abandoned.clear()

    def keep_reserve(self) -> None:
        """Sets a connection aside, so that the program can save when it can make no other."""
        with contextlib.suppress(Refused, HungUp):  # the first call reports it
            self._reserve.append(self._connect())

    def _connect(self) -> Connection:
        deadline = time.monotonic() + SOCKET_WAIT
        while True:
            try:
                return Connection(self.address)
            except HungUp:
                if not self._is_alive() or time.monotonic() > deadline:
                    raise
            time.sleep(0.02)

    def _is_alive(self) -> bool:
        if self._process:
            return self._process.poll() is None
        try:
            os.kill(self._pid, 0)
        except OSError:
            return False
        return True

    def _take_connection(self, lasting: bool) -> tuple[Connection, list[Connection]]:
        """Returns a connection, and the list that it goes back to. A lasting call cannot have the reserve."""
        try:
            return _pop(self._idle) or self._connect(), self._idle
        except Refused as why:
            if not lasting and (reserve := _pop(self._reserve)):
                return reserve, self._reserve
            raise Error(
                f"cannot connect to storectl serve: {why}. Each open store, running loop and worker takes "
                "descriptors and address space: close some, or raise the limit (ulimit). Nothing was lost"
            ) from None

    def exchange(
        self, request: dict[str, Any], body: Body = NO_BODY, inputs: Inputs | None = None, *, lasting: bool = False
    ) -> Generator[Reply, None, Reply]:
        """Makes a call: yields the parts of its result, and returns the rest. Closing it abandons the call."""
        connection, released, failure = None, [], None
        try:
            self._await_abandoned()
            connection, home = self._take_connection(lasting)
            while self.released and (number := _pop(self.released)):
                released.append(number)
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
            if connection and (lasting or request["op"] == "open"):  # a read, or a wait for another process's lock
                connection.close()
            elif connection:
                self._abandoned.append(connection)
                connection.stop_sending()
            if isinstance(error, HungUp):
                raise self._death() from None
            raise
        if home is self._reserve or (len(home) < MAX_IDLE_CONNECTIONS and connection.largest_body <= MAX_IDLE_BODY):
            home.append(connection)
        if failure:
            raise failure
        if "error" in head:
            raise BY_KIND[head["error"]["kind"]](head["error"]["message"])
        return Reply(head.get("result"), content)

    def _await_abandoned(self) -> None:
        """An interrupted add or pull must not take effect after the call that follows it."""
        for connection in self._abandoned.copy():
            connection.await_hang_up()
            with contextlib.suppress(ValueError):  # another thread was waiting too
                self._abandoned.remove(connection)

    def _death(self) -> Error:
        self.hang_up()
        if self._process is None:
            return ServerError(
                "storectl serve has ended: it died, or the process that opened the store closed it. A pickled "
                "dataset, loader, reservoir or array is a handle to that process, and has no data: open the store"
            )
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


def _pop[T](shared: list[T]) -> T | None:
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

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        if self.number and called_under("torch.serialization"):
            raise TypeError(
                "torch.save would keep a handle to an open store, and none of its data. "
                "Save the store's path and the object's name, or a loader's state_dict()"
            )
        return {**self.__dict__, "_needs": None}

    def adopt(self, number: int, *others: Handle) -> Handle:
        """Returns the handle of an object that a call on this one has made."""
        return Handle(self.server, number, (self, *others))

    def parts(self, op: str, /, **args: Any) -> Generator[Reply, None, Reply]:
        return self.server.exchange({"op": op, "on": self.number, "args": args}, lasting=True)

    def start(self, op: str, inputs: Inputs, /, **args: Any) -> Generator[Reply, None, Reply]:
        return self.server.exchange({"op": op, "on": self.number, "args": args}, NO_BODY, inputs)

    def send(self, op: str, body: Body = NO_BODY, inputs: Inputs | None = None, /, **args: Any) -> Reply:
        return finish(self.server.exchange({"op": op, "on": self.number, "args": args}, body, inputs))

    def call(self, op: str, /, **args: Any) -> Any:
        return finish(self.server.exchange({"op": op, "on": self.number, "args": args})).result

    def watch(self, op: str, progress: Progress, /, **args: Any) -> Any:
        """Makes a long call. An exception, such as KeyboardInterrupt, stops the server's work."""
        return finish(self.server.exchange({"op": op, "on": self.number, "args": args}), progress).result


def finish(call: Generator[Reply, None, Reply], progress: Progress = None) -> Reply:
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
_children: weakref.WeakSet[Child] = weakref.WeakSet()
_servers: weakref.WeakSet[Server] = weakref.WeakSet()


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
