"""Runs collate_fn on a stream's batches, in worker processes or in this one."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import data

from samplestore._batch import Batch
from samplestore._position import Place
from samplestore._stream import Feed, Span, Stream
from samplestore._workers import current_worker
from samplestore.torch import _generators

type CollateFn = Callable[[Batch], Any]


class Collated(NamedTuple):
    result: Any
    total: int
    """The step's rows on all ranks together, without padding."""
    is_last: bool
    """Whether the loop ends with it."""


class _Ticket(NamedTuple):
    """Asks a worker for one step. Since it names the loop, a worker can outlive that."""

    loop: int
    span: Span
    step: int


class Collator:
    def __init__(self, stream: Stream, collate_fn: CollateFn | None, **options: Any) -> None:
        """The options are those of PyTorch's DataLoader."""
        self._tickets = _Tickets()
        self._steps = _Steps(stream, collate_fn)
        self._seed = stream.seed
        self._workers = data.DataLoader(self._steps, None, sampler=self._tickets, collate_fn=as_it_is, **options)

    def read(self, span: Span) -> Feed[Collated]:
        if not self._workers.num_workers and not self._workers.pin_memory:
            return self._steps.read(span)
        return self._read_through_torch(span)

    def _read_through_torch(self, span: Span) -> Feed[Collated]:
        # Without one it would draw from the global one. It is made late, since torch.multiprocessing cannot send one.
        self._workers.generator = self._workers.generator or torch.Generator().manual_seed(self._seed)
        while True:
            loop = self._tickets.start(span)
            with contextlib.closing(self._steps):
                for item in self._workers:
                    if item is None:
                        return
                    yield item
                    if self._tickets.loop != loop:  # another loop has had the workers meanwhile
                        span = span._replace(start=item[0])
                        break


def as_it_is(item: Any) -> Any:
    return item


class _Tickets:
    """A sampler of the latest loop's steps."""

    def __init__(self) -> None:
        self.loop = 0

    def start(self, span: Span) -> int:
        self.loop, self._span = self.loop + 1, span
        return self.loop

    def __iter__(self) -> Iterator[_Ticket]:
        loop, span = self.loop, self._span
        return (_Ticket(loop, span, step) for step in itertools.count(span.start[0]))


class _Steps:
    """A map-style dataset of tickets. PyTorch deals them in turn, so a worker reads every nth step as one feed."""

    def __init__(self, stream: Stream, collate_fn: CollateFn | None) -> None:
        self._stream, self._collate_fn = stream, collate_fn
        self._feed: Feed[Collated] | None = None
        self._expected: _Ticket | None = None

    def __getitem__(self, ticket: _Ticket) -> tuple[Place, Collated] | None:
        """Returns None after the loop's last step."""
        worker = current_worker()
        turns = worker.workers if worker else 1
        if self._feed is None or ticket != self._expected:
            self.close()
            self._feed = self.read(ticket.span, ticket.step, turns)
        self._expected = ticket._replace(step=ticket.step + turns)
        return next(self._feed, None)

    def close(self) -> None:
        if self._feed is not None:
            self._feed.close()
        self._feed = None

    def read(self, span: Span, first_step: int = 0, turns: int = 1) -> Feed[Collated]:
        with contextlib.closing(self._stream.read(span, first_step % turns, turns)) as batches:
            for after, batch in batches:
                if batch.step >= first_step:
                    is_last = 0 < span.end_epoch <= after[1]
                    yield after, Collated(self._collate(batch, span.shard.rank), batch.total, is_last)

    def _collate(self, batch: Batch, rank: int) -> Any:
        if self._collate_fn is None:
            return batch
        with _generators.borrowed():
            _generators.seed_for_step(self._stream.seed, batch.step, rank)
            return self._collate_fn(batch)
