"""Strikes a call at one of the points where Python runs the handlers of signals."""

import sys
import threading
from collections.abc import Callable
from types import FrameType


def _interrupt() -> None:
    raise KeyboardInterrupt


class SignalPoints:
    """They are the start of each Python function, and the return from each built-in one."""

    def __init__(self, strike_after: int, strike: Callable[[], None] = _interrupt) -> None:
        self._strike_after, self._strike = strike_after, strike
        self.passed = 0

    def run[T](self, call: Callable[..., T], *args: object) -> T:
        try:
            sys.setprofile(self._watch)
            return call(*args)
        finally:
            sys.setprofile(None)

    def _watch(self, frame: FrameType, event: str, function: object) -> None:
        if event not in ("call", "c_return"):
            return
        # Python enters a with block before it runs a handler, and no program can interrupt Thread.start safely.
        if getattr(function, "__name__", "") == "__enter__" or frame.f_code.co_filename == threading.__file__:
            return
        self.passed += 1
        if self.passed == self._strike_after + 1:
            self._strike()
