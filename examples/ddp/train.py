"""Trains a classifier on several ranks. Kill it at any time, and start it again on any number of them.

    python examples/ddp/prepare.py data.db
    torchrun --standalone --nproc-per-node 2 examples/ddp/train.py data.db run.db

Every rank reads data.db. Only rank 0 opens run.db, which has the model and the position that belongs to it.
"""

import argparse
import contextlib
import io
import json
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import samplestore


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help='a store with the dataset "train": vectors of float32, with labels')
    parser.add_argument("run", help="the store for checkpoints, which is created if missing")
    parser.add_argument("--batch", type=int, default=64, help="sequences a step, over all ranks together")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--checkpoint-every", type=int, default=10, metavar="STEPS")
    parser.add_argument("--trace", type=Path, metavar="FOLDER", help="record the keys that each rank trains on")
    return parser.parse_args()


def resume(run: samplestore.Store | None, loader: samplestore.Loader, trained: dict[str, Any]) -> None:
    """Rank 0 reads the newest checkpoint, and sends the others its blob and position."""
    message: list[Any] = [None, None]
    if run is not None:
        checkpoint = run.resume()
        message = [checkpoint.blob("trained") if checkpoint.blobs else None, loader.state_dict()]
        print(f"starting at step {checkpoint.step}, on {loader.world} ranks", flush=True)
    dist.broadcast_object_list(message)
    blob, position = message
    loader.load_state_dict(position)
    if blob is not None:
        for name, state in torch.load(io.BytesIO(blob)).items():
            trained[name].load_state_dict(state)


def save(run: samplestore.Store, step: int, trained: dict[str, Any]) -> None:
    blob = io.BytesIO()
    torch.save({name: part.state_dict() for name, part in trained.items()}, blob)
    run.checkpoint(step, {"trained": blob})


def trace(folder: Path, loader: samplestore.Loader, batch: samplestore.Batch) -> None:
    with (folder / f"rank{loader.rank}.jsonl").open("a") as file:
        file.write(json.dumps({"step": batch.step, "keys": batch.keys}) + "\n")


def train(args: argparse.Namespace, data: samplestore.Store, run: samplestore.Store | None) -> None:
    dataset = data.dataset("train")
    spec = {"batch": args.batch, "seed": 7, "epochs": args.epochs}
    loader = data.loader(dataset, **spec) if run is None else run.loader(dataset, name="main", **spec)

    torch.manual_seed(7)
    model = nn.Sequential(nn.Linear(dataset.schema.shape[0], 64), nn.ReLU(), nn.Linear(64, len(dataset.classes)))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    trained = {"model": model, "optimiser": optimiser}
    resume(run, loader, trained)
    replica = nn.parallel.DistributedDataParallel(model)

    for batch in loader:
        scores = replica(torch.from_numpy(batch.data))
        # Shares can be unequal, or empty. So each rank takes its part of the global batch's mean,
        # and makes up for DistributedDataParallel dividing the gradients by the number of ranks.
        loss = nn.functional.cross_entropy(scores, torch.from_numpy(batch.class_ids), reduction="sum") / batch.total
        optimiser.zero_grad()
        (loss * loader.world).backward()
        optimiser.step()
        if args.trace:
            trace(args.trace, loader, batch)
        step = batch.step + 1
        if step % args.checkpoint_every == 0 or step == len(loader):
            global_loss = loss.detach()
            dist.all_reduce(global_loss)
            if run is not None:
                save(run, step, trained)
                print(f"step {step}: loss {global_loss:.4f}", flush=True)


def main() -> None:
    args = parse_arguments()
    dist.init_process_group("gloo")
    with (
        samplestore.open(args.data, read_only=True) as data,
        samplestore.open(args.run) if dist.get_rank() == 0 else contextlib.nullcontext() as run,
    ):
        train(args, data, run)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
