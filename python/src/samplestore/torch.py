"""Worker processes for a loader. This is the only module that needs PyTorch."""

from collections.abc import Callable, Iterator
from typing import Any

from torch.utils import data

from samplestore._batch import Batch
from samplestore._loader import Feed, Loader, pass_for_iterable_dataset
from samplestore._position import Place
from samplestore._workers import Worker, current_worker

__all__ = ["DataLoader"]

pass_for_iterable_dataset()


class DataLoader:
    """Runs collate_fn on a loader's batches in worker processes, and yields the results in order.

    It moves the loader's own position as the trainer receives each result. So checkpoints, resume, rollback
    and state_dict work as they do without workers, and the number of workers may change at any time.
    """

    def __init__(
        self,
        loader: Loader,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[Batch], Any] | None = None,
        pin_memory: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        prefetch_factor: int | None = None,
    ) -> None:
        """The options are those of torch.utils.data.DataLoader, but collate_fn is given a Batch."""
        self.loader, self._collate_fn = loader, collate_fn
        self._options: dict[str, Any] = {
            "num_workers": num_workers,
            "pin_memory": pin_memory,
            "timeout": timeout,
            "worker_init_fn": worker_init_fn,
            "multiprocessing_context": multiprocessing_context,
            "generator": generator,
            "prefetch_factor": prefetch_factor,
        }

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        return self.loader._follow(self._feed)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def _feed(self, start: Place, epochs: int) -> Feed[Any]:
        steps = _Steps(self.loader, start, epochs, self._collate_fn)
        for place, result in data.DataLoader(steps, batch_size=None, collate_fn=_as_it_is, **self._options):
            yield tuple(place), result  # pinning makes a list of it


def _as_it_is(item: Any) -> Any:
    return item


class _Steps(data.IterableDataset[tuple[Place, Any]]):
    def __init__(self, loader: Loader, start: Place, epochs: int, collate_fn: Callable[[Batch], Any] | None) -> None:
        self._loader, self._start, self._epochs = loader, start, epochs
        self._collate_fn = collate_fn or _as_it_is

    def __iter__(self) -> Iterator[tuple[Place, Any]]:
        number, workers = current_worker() or Worker(0, 1)
        turn = (self._start[0] + number) % workers
        for place, batch in self._loader._read(self._start, self._epochs, turn, workers):
            yield place, self._collate_fn(batch)
