"""One connection to the server. The Go package internal/serve describes the protocol."""

import contextlib
import ctypes
import json
import mmap
import os
import resource
import socket
import struct
import tempfile
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO, ClassVar, cast

import numpy as np

from samplestore._arrow import NO_BODY, Body, Bytes
from samplestore._errors import InvalidError
from samplestore._schema import to_json

SLOT_COUNT, PARTS_AHEAD = 10, 4
REQUEST_SLOT = SLOT_COUNT - 1
PREFIX = struct.Struct("<I4sQQ")
MAX_HEAD_SIZE, MAX_BODY_SIZE = 1 << 30, 4 << 30

# A lent slot keeps all of its connection's memory, so only the large bodies of a busy one get one.
MIN_LENT_SIZE, MIN_BODIES_BEFORE_LENDING = 128 << 10, 4

_READ_SIZE = 4096
_NOTHING = np.empty(0, np.uint8)
_from_json = json.JSONDecoder().raw_decode


class HungUp(Exception):
    """The server has gone. This is not an OSError, to tell it from the failure of a caller's file."""


def when_collected(value: object, tidy: Callable[..., object], *args: object) -> Callable[[], object]:
    """Is weakref.finalize, but not at exit, when stores still have to be closed."""
    finalizer: Any = weakref.finalize(value, tidy, *args)
    finalizer.atexit = False
    return cast(Callable[[], object], finalizer)


class Refused(Exception):
    """No connection can be made now, for a lack of descriptors or memory. The server is unharmed."""


def _slot_size() -> int:
    """A slot is address space: only what is written takes memory. A larger body goes through the socket."""
    size = (512 if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY else 32) << 20
    largest_file = resource.getrlimit(resource.RLIMIT_FSIZE)[0]  # which holds for shared memory too
    if largest_file != resource.RLIM_INFINITY:
        size = min(size, max(1, largest_file // SLOT_COUNT // mmap.PAGESIZE) * mmap.PAGESIZE)
    return size


def _aligned(size: int) -> int:
    return (size + 63) & -64


_libc = ctypes.CDLL(None)
_MFD_CLOEXEC = 1


def _nameless_file() -> BinaryIO:
    """On Linux no disk is behind it. conda's Python lacks os.memfd_create, so this asks the C library."""
    descriptor = _libc.memfd_create(b"samplestore", _MFD_CLOEXEC) if hasattr(_libc, "memfd_create") else -1
    return os.fdopen(descriptor, "r+b") if descriptor >= 0 else tempfile.TemporaryFile()


_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


_lent: weakref.WeakValueDictionary[int, Bytes] = weakref.WeakValueDictionary()
_MAP_FIXED = 0x10  # on Linux and macOS; the mmap module cannot choose an address


def _unshare_lent() -> None:
    """Puts private memory under the batches that a fork inherits, so that its changes do not reach its parent."""
    for body in list(_lent.values()):
        saved, start, size = body.copy(), ctypes.c_void_p(body.ctypes.data), ctypes.c_size_t(body.nbytes)
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED
        _libc.mmap(start, size, access, flags, -1, ctypes.c_int64(0))
        body[:] = saved
    _lent.clear()


os.register_at_fork(before=_count_fork, after_in_parent=_count_fork, after_in_child=_unshare_lent)


def _give_back(spare: list[int], slot: int, forks: int) -> None:
    """A fork may still be copying the batches that its parent held, so their memory is never used again."""
    if forks == _forks:
        spare.append(slot)


class Connection:
    """A socket, and the shared memory in which bodies travel."""

    _open: ClassVar[weakref.WeakSet[Connection]] = weakref.WeakSet()

    def __init__(self, address: str) -> None:
        self._servers, self._spare = bytearray(range(PARTS_AHEAD)), list(range(PARTS_AHEAD, REQUEST_SLOT))
        self._slot_size = _slot_size()
        self._unread = b""
        self._large_bodies = 0
        self.largest_body = 0
        try:
            self._connect(address)
        except OSError as error:
            raise Refused(error.strerror) from error
        welcome, _ = self.receive()
        if "error" in welcome:
            self.close()
            raise Refused(welcome["error"]["message"])

    def _connect(self, address: str) -> None:
        with _nameless_file() as file:
            file.truncate(SLOT_COUNT * self._slot_size)
            self._slots = mmap.mmap(file.fileno(), 0, trackfd=False)
            self._socket = socket.socket(socket.AF_UNIX)
            self.close = when_collected(self, self._socket.close)
            self._open.add(self)
            self._socket.settimeout(None)
            try:
                # Once a cleaner has removed the folder, another user could make one of its name.
                if os.lstat(os.path.dirname(address)).st_uid != os.geteuid():  # noqa: PTH120
                    raise HungUp
                self._socket.connect(address)
                socket.send_fds(self._socket, [b"\0"], [file.fileno()])
            except OSError as error:
                raise HungUp from error

    @classmethod
    def close_all(cls) -> None:
        for connection in list(cls._open):
            connection.close()

    def stop_sending(self) -> None:
        """Abandons the call in hand. The server hangs up once that has ended."""
        with contextlib.suppress(OSError):  # the server has gone, or this is a fork's closed copy
            self._socket.shutdown(socket.SHUT_WR)

    def await_hang_up(self) -> None:
        self.stop_sending()
        with contextlib.suppress(OSError):
            while self._socket.recv(_READ_SIZE):
                pass

    def send(self, head: dict[str, Any], body: Body = NO_BODY) -> None:
        try:
            text = to_json(head).encode()
        except ValueError as error:  # NaN, or text that is not Unicode
            raise InvalidError(f"an argument is not acceptable: {error}") from None
        data, record = body
        start = _aligned(len(data))
        size = start + len(record)
        if len(text) > MAX_HEAD_SIZE or size > MAX_BODY_SIZE:
            raise InvalidError(f"{len(text) + size} bytes are too many for one call")
        if 0 < size <= self._slot_size:
            self.largest_body, slot = max(self.largest_body, size), REQUEST_SLOT * self._slot_size
            self._slots[slot : slot + len(data)] = data
            self._slots[slot + start : slot + size] = record
        self._write(PREFIX.pack(len(text), self._servers, len(data), len(record)) + text)
        if size > self._slot_size:
            for piece in data, bytes(start - len(data)), record:
                self._write(piece)

    def receive(self) -> tuple[dict[str, Any], Body]:
        """Returns a reply's head and body, and answers it if it is a part. The body is valid while it is held."""
        head_size, slots, data_size, record_size = PREFIX.unpack(self._read(PREFIX.size))
        head, slot, start = _from_json(self._read(head_size).decode())[0], slots[0], _aligned(data_size)
        size, whole = start + record_size, _NOTHING
        if size > self._slot_size:
            whole = self._fill(np.empty(size, np.uint8))
        elif size:
            whole, slot = self._take(slot, size)
        if "part" in head:
            self._write(bytes([slot]))
        return head, Body(whole[:data_size], whole[start:])

    def _take(self, slot: int, size: int) -> tuple[Bytes, int]:
        """Returns what lies in a slot, and the slot that the server gets in its place."""
        whole = np.frombuffer(self._slots, np.uint8, size, slot * self._slot_size)
        if size < MIN_LENT_SIZE:
            return whole.copy(), slot
        self._large_bodies += 1
        self.largest_body = max(self.largest_body, size)
        if not self._spare or self._large_bodies <= MIN_BODIES_BEFORE_LENDING:
            return whole.copy(), slot
        when_collected(whole, _give_back, self._spare, slot, _forks)  # its views hold it
        _lent[id(whole)] = whole
        spare = self._servers[self._servers.index(slot)] = self._spare.pop()
        return whole, spare

    def _read(self, size: int) -> bytes:
        if size > _READ_SIZE:
            return bytes(self._fill(bytearray(size)))
        try:
            while len(self._unread) < size:
                more = self._socket.recv(_READ_SIZE)
                if not more:
                    raise HungUp
                self._unread += more
        except ConnectionError as error:
            raise HungUp from error
        first, self._unread = self._unread[:size], self._unread[size:]
        return first

    def _write(self, data: Any) -> None:
        try:
            self._socket.sendall(data)
        except ConnectionError as error:
            raise HungUp from error

    def _fill(self, buffer: Any) -> Any:
        first, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        memoryview(buffer)[: len(first)] = first
        rest = memoryview(buffer)[len(first) :]
        try:
            while rest and (count := self._socket.recv_into(rest)):
                rest = rest[count:]
        except ConnectionError as error:
            raise HungUp from error
        if rest:
            raise HungUp
        return buffer
