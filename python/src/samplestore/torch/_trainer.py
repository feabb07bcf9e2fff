"""A DataLoader under Hugging Face's Trainer."""

from collections.abc import Iterator
from typing import Any

from samplestore._errors import InvalidError
from samplestore._loader import Loader
from samplestore._position import START, Place
from samplestore._stream import Fill, Span
from samplestore.torch._accelerate import AccelerateDriver
from samplestore.torch._collator import Collator


class TrainerDriver(AccelerateDriver):
    """The Trainer's counters own the position. It names the epoch before each loop that trains, and before no other."""

    def __init__(self, loader: Loader, collator: Collator, trainer: Any) -> None:
        super().__init__(loader, collator, trainer.accelerator)
        if trainer.get_sp_size() > 1:
            raise InvalidError("DeepSpeed's sequence parallelism cannot resume a loader; give the Trainer its dataset")
        self._resumed_at: Place | None = None  # spares counting the batches that the Trainer skips
        self._epoch: int | None = None
        self._is_endless = loader._stream.epochs is None and loader.steps_per_epoch is None

    def set_epoch(self, epoch: int) -> None:
        if self.stream.epochs and epoch:
            raise InvalidError("the Trainer counts the epochs, so leave out the loader's epochs=")
        self._epoch = epoch
        self.cursor.place = self.stream.start_of_epoch(epoch, self.cursor.place) if epoch else START

    def skip(self, count: int) -> None:
        step = self.cursor.place[0] + count
        saved, self._resumed_at = self._resumed_at, None
        self.cursor.place = saved if saved and saved[0] == step else self.stream.place_of_step(step)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._resumed_at = self.stream.place_in(state)

    def loop(self, evaluation: bool | None) -> Iterator[Any]:
        epoch, self._epoch = self._epoch, None
        if epoch is not None:
            return self.deliver(self.train("empty"), "empty")
        self.check_even("evaluate on the dataset itself")
        return self.deliver(self.evaluate("short"), "short")

    def span(self, place: Place, fill: Fill) -> Span:
        """To the Trainer a loader with no length is one epoch, of max_steps."""
        span = super().span(place, fill)
        return span._replace(end_epoch=0) if self._is_endless else span
