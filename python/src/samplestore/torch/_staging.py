"""Memory for the copies that background saves make.

New pages take several times longer to fill than used ones, so a save's memory waits for the next. The system
may take it back at any time.
"""

import contextlib
import mmap
from collections import deque
from collections.abc import Iterator
from typing import Any

from samplestore._arrow import byte_pieces

_spare: deque[mmap.mmap] = deque(maxlen=8)


def take(size: int) -> mmap.mmap:
    """Returns memory with any contents."""
    for memory in list(_spare):
        if len(memory) == size:
            with contextlib.suppress(ValueError):  # another thread has taken it
                _spare.remove(memory)
                return memory
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    _advise(memory, "MADV_HUGEPAGE")
    return memory


def drain(memory: mmap.mmap) -> Iterator[Any]:
    """Yields the contents in pieces, and then gives the memory back."""
    yield from byte_pieces(memoryview(memory))
    if _advise(memory, "MADV_FREE"):
        _spare.append(memory)


def _advise(memory: mmap.mmap, advice: str) -> bool:
    try:
        memory.madvise(getattr(mmap, advice))
    except AttributeError, OSError:  # this system lacks it
        return False
    return True
