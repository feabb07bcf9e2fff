"""Calls on whole store files."""

import logging
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from samplestore import _server
from samplestore._checkpoint import Checkpoint, reference
from samplestore._errors import InvalidError
from samplestore._server import Progress

StrPath = str | os.PathLike[str]


class Transfer(NamedTuple):
    """Reports a push or a pull."""

    changed: bool
    """False if the destination already had all that was asked for."""
    ahead: bool
    """Whether a pull left the store alone, because it continues the remote's state."""
    blocks: int
    bytes: int


def pull(
    url: StrPath,
    path: StrPath,
    *,
    only: str | Iterable[str] | None = None,
    datasets: bool = False,
    checkpoint: Checkpoint | int | str | None = None,
    force: bool = False,
    endpoint_url: str = "",
    profile: str = "",
    progress: Progress = None,
) -> Transfer:
    """Makes the store at path a copy of a remote, all or nothing. Each option is a flag of `storectl pull`.

    Call it before open. It raises NotFoundError if nothing was pushed, and ConflictError if each has other work.
    """
    names = [only] if isinstance(only, str) else list(only or ())
    if only is not None and not names:
        raise InvalidError("only names nothing; leave it out to pull everything")
    which = {"only": names, "datasets": datasets, "checkpoint": "" if checkpoint is None else reference(checkpoint)}
    place = {**remote(url, endpoint_url, profile), "path": absolute(path)}
    with _server.borrowed() as server:
        return transfer(server.watch("pull", progress, **place, **which, force=force))


def verify(path: StrPath, *, progress: Progress = None) -> None:
    """Checks every checksum and rule of a store, which may be open. CorruptError lists what is damaged."""
    with _server.borrowed() as server:
        server.watch("verify", progress, path=absolute(path))


def absolute(path: StrPath) -> str:
    """The child does not follow this process's working folder."""
    if "://" in os.fspath(path):
        raise InvalidError("a URL stands where a local file is due")  # it may hold credentials
    return str(Path(path).absolute())


def remote(url: StrPath, endpoint: str, profile: str) -> dict[str, Any]:
    url = os.fspath(url)
    return {
        "url": url if not url or "://" in url or url.lower().startswith("s3:") else absolute(url),
        "endpoint": endpoint,
        "profile": profile,
        "environment": {name: value for name, value in os.environ.items() if name.startswith("AWS_")},
    }


def transfer(about: dict[str, Any]) -> Transfer:
    for name in about.get("in_place", ()):
        warnings.warn(f"dataset {name!r} is in place, so its source files are not on the remote", stacklevel=3)
    log = logging.getLogger("samplestore")
    if samples := about.get("left_samples"):
        log.warning(
            "the samples that training offered after the latest checkpoint, %s, are set aside; they stay on the remote "
            "until checkpoints replace them, and a whole pull has them", samples,
        )  # fmt: skip
    if about.get("keep_unknown"):
        log.warning("the run keeps all checkpoints, since release 0.1.0 stored no number; open it with keep=N and push")
    return Transfer(about["changed"], about.get("ahead", False), about["blocks"], about["bytes"])
