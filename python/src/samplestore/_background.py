"""The end of a call to the server, which a thread may see to."""

import contextlib
import os
import threading
from collections.abc import Generator
from typing import Any

from samplestore._errors import InvalidError
from samplestore._server import Reply, finish


class Outcome:
    """Waits for a call's first part, and then for its end: here, or in the background."""

    def __init__(self, call: Generator[Reply, None, Reply], background: bool, needs: object) -> None:
        """What the call needs is kept from the garbage collector until it has ended."""
        self._result: Any = None
        self._failure: BaseException | None = None
        self._is_seen = False
        self._process = os.getpid()
        self._has_ended = False
        self._thread: threading.Thread | None = None  # an interrupt can leave an Event locked, but not a join
        try:
            next(call)
            if background:  # it is no daemon, so the program's end waits for it
                self._thread = threading.Thread(
                    target=self._finish, args=[call, needs], name="samplestore", daemon=False
                )
                self._thread.start()
            else:
                self._result = finish(call).result
                self._has_ended = True
        except BaseException:
            with contextlib.suppress(ValueError):  # the thread is in it
                call.close()
            raise

    def _finish(self, call: Generator[Reply, None, Reply], _: object) -> None:
        try:
            self._result = finish(call).result
        except BaseException as error:
            error.add_note("This is the failure of a checkpoint in the background.")
            self._failure = error
        finally:
            self._has_ended = True

    def has_ended(self) -> bool:
        return self._has_ended

    def wait(self) -> None:
        if os.getpid() != self._process and not self.has_ended():
            raise InvalidError("only the process that began a checkpoint can wait for it")
        if self._thread and not self._has_ended:
            self._thread.join()

    def result(self) -> Any:
        self.wait()
        self._is_seen = True
        if self._failure:
            raise self._failure
        return self._result

    def raise_if_unseen(self) -> None:
        if not self._is_seen:
            self.result()
