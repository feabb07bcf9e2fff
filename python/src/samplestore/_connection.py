"""One connection to the server. The Go package cmd/storectl/internal/serve describes the protocol."""

import json
import mmap
import os
import socket
import struct
import sys
import tempfile
import weakref
from typing import Any, BinaryIO, ClassVar

import numpy as np

from samplestore._arrow import Bytes
from samplestore._errors import InvalidError

SLOT_COUNT, SLOT_SIZE = 3, 64 << 20
PREFIX = struct.Struct("<IiQ")
MAX_HEAD_SIZE, MAX_BODY_SIZE = 1 << 30, 2 << 30
NO_BODY: Bytes = np.empty(0, np.uint8)


class HungUp(Exception):
    """The server has gone. This is not an OSError, to tell it from the failure of a caller's file."""


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # a NumPy or PyTorch number
        return value.tolist()
    raise TypeError(f"an argument cannot be of type {type(value).__name__}")


_encode = json.JSONEncoder(default=_plain, ensure_ascii=False, allow_nan=False).encode


def _nameless_file() -> BinaryIO:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("samplestore"), "r+b")
    return tempfile.TemporaryFile()


class Connection:
    """A socket, and the shared memory in which replies' bodies come."""

    _open: ClassVar["weakref.WeakSet[Connection]"] = weakref.WeakSet()

    def __init__(self, address: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self.close = weakref.finalize(self, self._socket.close)
        self.close.atexit = False  # stores are closed at exit, through connections
        self._open.add(self)
        self._socket.settimeout(None)
        with _nameless_file() as file:
            file.truncate(SLOT_COUNT * SLOT_SIZE)
            self._slots = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8).reshape(SLOT_COUNT, SLOT_SIZE)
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
            text = _encode(head).encode()
        except ValueError as error:  # NaN, or text that is not Unicode
            raise InvalidError(f"an argument is not acceptable: {error}") from None
        size = memoryview(body).nbytes
        if len(text) > MAX_HEAD_SIZE or size > MAX_BODY_SIZE:
            raise InvalidError(f"{len(text) + size} bytes are too many for one call")
        self._write(PREFIX.pack(len(text), -1, size) + text)
        if size:
            self._write(body)

    def acknowledge(self) -> None:
        self._write(b"\0")

    def receive(self) -> tuple[dict[str, Any], Bytes]:
        """Returns a reply's head, and a copy of its body that is the caller's own."""
        head_size, slot, size = PREFIX.unpack(self._fill(bytearray(PREFIX.size)))
        head = json.loads(self._fill(bytearray(head_size)))
        if slot >= 0:
            return head, self._slots[slot, :size].copy()
        return head, self._fill(np.empty(size, np.uint8)) if size else NO_BODY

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
