"""One connection to the server. The Go package cmd/storectl/internal/serve describes the protocol."""

import ctypes
import json
import mmap
import os
import socket
import struct
import sys
import tempfile
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO, ClassVar, cast

import numpy as np

from samplestore._arrow import Bytes
from samplestore._errors import InvalidError
from samplestore._schema import to_json

SLOT_COUNT, PARTS_AHEAD, SLOT_SIZE = 8, 3, 64 << 20
PREFIX = struct.Struct("<IIQ")
MAX_HEAD_SIZE, MAX_BODY_SIZE = 1 << 30, 2 << 30

# A lent slot keeps all of its connection's memory and a descriptor, so only large parts of long calls get one.
MIN_LENT_SIZE, MIN_PARTS_BEFORE_LENDING = 128 << 10, 8


class HungUp(Exception):
    """The server has gone. This is not an OSError, to tell it from the failure of a caller's file."""


def when_collected(value: object, tidy: Callable[..., object], *args: object) -> Callable[[], object]:
    """Is weakref.finalize, but not at exit, when stores still have to be closed."""
    finalizer: Any = weakref.finalize(value, tidy, *args)
    finalizer.atexit = False
    return cast(Callable[[], object], finalizer)


def _nameless_file() -> BinaryIO:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("samplestore"), "r+b")
    return tempfile.TemporaryFile()


_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


_lent: "weakref.WeakValueDictionary[int, Bytes]" = weakref.WeakValueDictionary()
_MAP_FIXED = 0x10  # on Linux and macOS; the mmap module cannot choose an address


def _unshare_lent() -> None:
    """Puts private memory under the batches that a fork inherits, so that its changes do not reach its parent."""
    for body in list(_lent.values()):
        saved, start, size = body.copy(), ctypes.c_void_p(body.ctypes.data), ctypes.c_size_t(body.nbytes)
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED
        ctypes.CDLL(None).mmap(start, size, access, flags, -1, ctypes.c_int64(0))
        body[:] = saved
    _lent.clear()


os.register_at_fork(before=_count_fork, after_in_parent=_count_fork, after_in_child=_unshare_lent)


def _give_back(spare: list[int], slot: int, forks: int) -> None:
    """A fork may still be copying the batches that its parent held, so their memory is never used again."""
    if forks == _forks:
        spare.append(slot)


class Connection:
    """A socket, and the shared memory in which replies' bodies come."""

    _open: ClassVar["weakref.WeakSet[Connection]"] = weakref.WeakSet()

    def __init__(self, address: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self.close = when_collected(self, self._socket.close)
        self._spare = list(range(PARTS_AHEAD, SLOT_COUNT))
        self._parts = 0  # of the call in hand
        self._open.add(self)
        self._socket.settimeout(None)
        with _nameless_file() as file:
            file.truncate(SLOT_COUNT * SLOT_SIZE)
            self._slots = mmap.mmap(file.fileno(), 0)
            try:
                self._socket.connect(address)
                socket.send_fds(self._socket, [b"\0"], [file.fileno()])
            except OSError as error:
                raise HungUp from error

    @classmethod
    def close_all(cls) -> None:
        for connection in list(cls._open):
            connection.close()

    def send(self, head: dict[str, Any], body: Any = b"") -> None:
        try:
            text = to_json(head).encode()
        except ValueError as error:  # NaN, or text that is not Unicode
            raise InvalidError(f"an argument is not acceptable: {error}") from None
        size = memoryview(body).nbytes
        if len(text) > MAX_HEAD_SIZE or size > MAX_BODY_SIZE:
            raise InvalidError(f"{len(text) + size} bytes are too many for one call")
        self._write(PREFIX.pack(len(text), 0, size) + text)
        if size:
            self._write(body)

    def receive(self) -> tuple[dict[str, Any], Bytes]:
        """Returns a reply's head and body, and answers it if it is a part. The body is valid while it is held."""
        head_size, slot, size = PREFIX.unpack(self._fill(bytearray(PREFIX.size)))
        head = json.loads(self._fill(bytearray(head_size)))
        self._parts = self._parts + 1 if "part" in head else 0
        if size > SLOT_SIZE:
            body = self._fill(np.empty(size, np.uint8))
        else:
            body = np.frombuffer(self._slots, np.uint8, size, slot * SLOT_SIZE)
            if self._spare and size >= MIN_LENT_SIZE and self._parts > MIN_PARTS_BEFORE_LENDING:
                when_collected(body, _give_back, self._spare, slot, _forks)  # its views hold it
                _lent[id(body)] = body
                slot = self._spare.pop()
            else:
                body = body.copy()
        if self._parts:
            self._write(bytes([slot]))
        return head, body

    def _write(self, data: Any) -> None:
        try:
            self._socket.sendall(data)
        except ConnectionError as error:
            raise HungUp from error

    def _fill(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        try:
            while rest and (count := self._socket.recv_into(rest)):
                rest = rest[count:]
        except ConnectionError as error:
            raise HungUp from error
        if rest:
            raise HungUp
        return buffer
