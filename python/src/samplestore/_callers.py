"""Which framework is calling.

Accelerate, Transformers and Lightning tell a loader neither who drives it nor why, so the stack has to.
"""

import sys
from collections.abc import Iterator
from types import FrameType


def callers() -> Iterator[FrameType]:
    """Yields the frames on the stack that are not this package's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not module_of(frame).startswith("samplestore."):
            yield frame
        frame = frame.f_back


def direct_caller() -> str:
    """Returns the name of the module that has called this package."""
    return next(map(module_of, callers()), "")


def called_under(*modules: str) -> bool:
    """Reports whether code of any of these modules is on the stack."""
    return any(module_of(frame) in modules for frame in callers())


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))
