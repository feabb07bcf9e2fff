import itertools
import os
import re
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pytest

import samplestore

ROOT = Path(__file__).parents[2]
ROWS = 50


def keys(batches: Iterable[samplestore.Batch], count: int | None = None) -> list[list[str]]:
    return [batch.keys for batch in itertools.islice(batches, count)]


def storectl(*args: object) -> str:
    return subprocess.check_output([os.environ["SAMPLESTORE_STORECTL"], *map(str, args)], text=True)


def python(code: str, *args: object, **options: Any) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def wait_until(condition: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_running(pid: int) -> bool:
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def unshared(namespace: str) -> list[str]:
    """Returns the start of a command that runs in a namespace of its own, or skips the test."""
    unshare = ["unshare", namespace] if os.geteuid() == 0 else ["unshare", namespace, "--map-root-user"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip(f"it needs `unshare {namespace}`, which does not work here")
    return unshare


def offline(command: list[Any]) -> list[Any]:
    """Wraps a command in a network namespace of its own, since torchrun listens on every interface."""
    return [*unshared("--net"), "sh", "-c", 'ip link set lo up && GLOO_SOCKET_IFNAME=lo exec "$@"', "sh", *command]


def snippets(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
