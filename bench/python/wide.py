"""Prints the figures of the wide-python suite, as lines of JSON. wide_python.go states the method."""

import argparse
import contextlib
import json
import multiprocessing
import os
import re
import shutil
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from wide_jobs import CASES, Job

FIELDS = re.compile(r"Rss(Anon|Shmem):\s*(\d+)")
REPEAT_SECONDS = 0.25


class Cost(NamedTuple):
    seconds: float
    memory: int


def memory() -> int:
    """Returns the bytes that this process and its children hold, without mapped files. It needs Linux."""
    private, shared = 0, 0
    with contextlib.suppress(OSError):  # a child may end meanwhile
        for process in "self", *Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            held = dict(FIELDS.findall(Path(f"/proc/{process}/status").read_text()))
            private, shared = private + int(held.get("Anon", 0)), max(shared, int(held.get("Shmem", 0)))
    return (private + shared) << 10


def measure(job: Job, size: int, folder: Path) -> Cost:
    done, held = threading.Event(), []

    def watch() -> None:
        while not done.wait(0.01):
            held.append(memory())

    os.chdir(folder)
    steps = job(size)
    work = next(steps)
    watcher = threading.Thread(target=watch)
    watcher.start()
    before, start = memory(), time.perf_counter()
    try:
        work()
        seconds = time.perf_counter() - start
    finally:
        done.set()
    watcher.join()
    peak = max([before, memory(), *held])
    next(steps, None)
    return Cost(seconds, peak - before)


def cost(job: Job, size: int, args: argparse.Namespace) -> Cost:
    """Each run has a process and a folder of its own."""
    costs, start = [], time.perf_counter()
    while len(costs) < args.repeats and time.perf_counter() - start < REPEAT_SECONDS:
        folder = args.folder / "job"
        folder.mkdir()
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            costs.append(pool.submit(measure, job, size, folder).result())
        shutil.rmtree(folder)
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def report(row: str, unit: str, ours: float, peer: str = "", theirs: float = 0) -> None:
    line = {"row": row, "unit": unit, "ours": ours, "peer": peer, "theirs": theirs, "lower_is_better": True}
    print(json.dumps(line), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for scratch files")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", default="")
    parser.add_argument("--peers", default="")
    args = parser.parse_args()
    args.folder = args.folder.absolute()
    for case in CASES:
        if not re.search(args.rows, case.row):
            continue
        small = max(int(case.size * args.scale) // 10, 1)
        ours = cost(case.ours, 10 * small, args)
        if re.search(args.peers, case.peer):
            report(case.row, "s", ours.seconds, case.peer, cost(case.theirs, 10 * small, args).seconds)
        tenth = cost(case.ours, small, args).seconds
        if case.fixed:
            report(case.row, "s", ours.seconds, "itself at a tenth", tenth)
        else:
            report(case.row, "s", ours.seconds, "itself at a tenth, ten times", 10 * tenth)
        report(f"{case.row}, peak memory", "MiB", ours.memory / (1 << 20))


if __name__ == "__main__":
    main()
