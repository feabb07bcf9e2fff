"""Prints the figures of the models suite, as lines of JSON. models.go states the method."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from suite import Suite, arguments

import samplestore
import samplestore.torch

type Job = Callable[[], object]


def processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children()]


def cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes())


def memory_of(pids: list[int]) -> int:
    lines = (line.split() for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(words[1]) << 10 for words in lines if words[0] in ("RssAnon:", "RssShmem:"))


def added_memory(job: Job) -> float:
    pids, ended = [process.pid for process in processes()], threading.Event()
    seen = [memory_of(pids)]

    def watch() -> None:
        while not ended.wait(0.005):
            seen.append(memory_of(pids))

    watcher = threading.Thread(target=watch)
    watcher.start()
    job()
    ended.set()
    watcher.join()
    return max(seen) - seen[0]


class Run:
    def __init__(self, folder: Path, scale: float) -> None:
        self.folder = folder
        layers = [torch.nn.TransformerEncoderLayer(768, 12, 3072) for _ in range(max(1, round(12 * scale)))]
        model = torch.nn.Sequential(*layers)
        optimiser = torch.optim.AdamW(model.parameters())
        for parameter in model.parameters():
            parameter.grad = torch.rand_like(parameter)
        optimiser.step()
        optimiser.zero_grad()
        self.objects = {"model": model, "optimiser": optimiser}

    def states(self) -> dict[str, dict]:
        return {name: each.state_dict() for name, each in self.objects.items()}

    def tensors(self) -> dict[str, torch.Tensor]:
        model, optimiser = self.states().values()
        return model | {f"{i}.{key}": value for i, state in optimiser["state"].items() for key, value in state.items()}

    def timed(self, job: Job, clock: Callable[[], float] = time.perf_counter) -> Callable[[], float]:
        def run() -> float:
            for tensor in self.tensors().values():
                tensor.add_(1)
            os.sync()
            np.ones(2 * sum(tensor.nbytes for tensor in self.tensors().values()), np.uint8)  # see touchFreeMemory
            start = clock()
            pending = job()
            elapsed = clock() - start
            with contextlib.suppress(AttributeError):
                pending.result()
            return elapsed

        return run

    def write_synced(self, name: str, write: Callable[[Path], object]) -> None:
        partial = self.folder / "partial"
        write(partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.rename(self.folder / name)

    def torch_save(self) -> None:
        self.write_synced("model.pt", lambda path: torch.save(self.states(), path))

    def safetensors_save(self) -> None:
        self.write_synced("model.safetensors", lambda path: safetensors.torch.save_file(self.tensors(), path))

    def plain_write(self) -> None:
        def write(path: Path) -> None:
            with path.open("wb", buffering=0) as file:
                for tensor in self.tensors().values():
                    file.write(tensor.numpy())

        self.write_synced("model.bin", write)

    def torch_load(self) -> None:
        for name, state in torch.load(self.folder / "model.pt").items():
            self.objects[name].load_state_dict(state)


def main() -> None:
    args = arguments()
    suite, run = Suite(args), Run(args.folder, args.scale)
    with samplestore.open(args.folder / "run.db") as store:

        def save(background: bool = False) -> object:
            return samplestore.torch.save(store, 1, run.objects, background=background)

        def load() -> object:
            return samplestore.torch.load(store, run.objects)

        def async_save() -> object:
            return dcp.async_save(run.states(), checkpoint_id=args.folder / "dcp")

        first_save = added_memory(save)
        run.torch_save()
        savers = {
            "torch.save": (run.torch_save, 1.5),
            "safetensors": (run.safetensors_save, 0),
            "plain write": (run.plain_write, 0),
        }
        rows = {"save": (save, savers), "load": (load, {"torch.load": (run.torch_load, 1)})}
        for row, (ours, theirs) in rows.items():
            for name, clock, counts in (row, time.perf_counter, 1), (f"{row}, CPU time", cpu_seconds, 0):
                if suite.wants(name):
                    peers = {peer: (run.timed(job, clock), counts * target) for peer, (job, target) in theirs.items()}
                    suite.compare(name, "s", run.timed(ours, clock), peers)
        if suite.wants(row := "stall of a background save"):
            suite.compare(row, "s", run.timed(lambda: save(True)), {"async_save": (run.timed(async_save), 1)})
        if suite.wants(row := "memory that the first save adds"):
            suite.compare(row, "B", lambda: first_save, {})


if __name__ == "__main__":
    main()
