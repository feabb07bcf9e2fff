"""TRL's SFTTrainer, taking loaders and datasets of a store."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

import datasets
import dill
import numpy as np
import trl

from samplestore._errors import InvalidError
from samplestore._examples import Example
from samplestore._loader import Loader
from samplestore._sources import Source
from samplestore.transformers import LoaderMixin

__all__ = ["SFTTrainer"]


class SFTTrainer(LoaderMixin, trl.SFTTrainer):
    """Is trl.SFTTrainer, but its datasets may be loaders, datasets or subsets of a store.

    TRL's formatting, chat template, tokenising, masks and truncation are applied to each batch as it is read.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        given = inspect.signature(trl.SFTTrainer).bind(*args, **options).arguments
        for name in {"train_dataset", "eval_dataset"} & given.keys():
            given[name] = _stand_in(given[name])
        super().__init__(**given)

    def evaluate(self, eval_dataset: Any = None, *args: Any, **options: Any) -> Any:
        return super().evaluate(_stand_in(eval_dataset), *args, **options)

    def _prepare_dataset(self, dataset: Any, processing_class: Any, args: Any, packing: bool, *rest: Any) -> Any:
        if packing and isinstance(dataset, _StandIn):
            raise InvalidError(
                "packing needs a pass over all rows before training; give the SFTConfig padding_free=True instead. "
                "If the rows are token ids, a loader with max_samples= also fills each batch to a number of tokens"
            )
        return super()._prepare_dataset(dataset, processing_class, args, packing, *rest)

    def _unwrap(self, dataset: Any) -> tuple[Any, _Recipe]:
        if not isinstance(dataset, _StandIn):
            return dataset, _Recipe()
        if isinstance(dataset.real, Loader):
            return dataset.real, dataset.recipe
        return _Prepared(dataset.real, dataset.recipe), _Recipe()


class _Recipe:
    """The functions that TRL maps over a dataset, with the columns that each removes."""

    def __init__(self, *steps: tuple[Callable[[Example], Example], list[str]]) -> None:
        self.steps = steps

    def __reduce__(self) -> tuple[Any, ...]:
        """TRL's functions are local ones, which pickle cannot take to a worker."""
        return _unpickle_recipe, (dill.dumps(self.steps),)

    def __call__(self, examples: list[Example]) -> list[Example]:
        return list(map(self._prepare, examples))

    def _prepare(self, example: Example) -> Example:
        example = {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in example.items()}
        for function, removed in self.steps:
            added = function(example)
            example = {key: value for key, value in (example | added).items() if key not in removed}
        example.pop("label", None)  # a language model has no use for a class
        return example


def _unpickle_recipe(steps: bytes) -> _Recipe:
    return _Recipe(*dill.loads(steps))


class _StandIn(datasets.IterableDataset):
    """Shows TRL a first row, and notes what it would do to each."""

    def __init__(self, real: Loader | Source, recipe: _Recipe) -> None:
        self.real, self.recipe = real, recipe

    def __repr__(self) -> str:
        return repr(self.real)

    def __len__(self) -> int:
        return len(self.real)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Example]:
        source = self.real.source if isinstance(self.real, Loader) else self.real
        return iter(self.recipe(source.read_indexes([0]).examples))

    @property
    def column_names(self) -> list[str]:
        return list(next(iter(self)))

    def map(
        self,
        function: Callable[..., Example],
        *,
        fn_kwargs: dict[str, Any] | None = None,
        remove_columns: str | list[str] | None = None,
        batched: Literal[False] = False,
    ) -> _StandIn:
        removed = [remove_columns] if isinstance(remove_columns, str) else remove_columns or []
        step = functools.partial(function, **fn_kwargs or {}), removed
        return _StandIn(self.real, _Recipe(*self.recipe.steps, step))

    def filter(self, _: object) -> Self:
        """TRL drops rows that have no label left. They add nothing to the loss, and each rank needs its share."""
        return self

    def shuffle(self, seed: int) -> Self:
        """The loader or the Trainer's sampler gives the order."""
        return self


def _stand_in(dataset: Any) -> Any:
    if isinstance(dataset, Loader | Source):
        return _StandIn(dataset, _Recipe())
    return {name: _stand_in(each) for name, each in dataset.items()} if type(dataset) is dict else dataset


class _Prepared:
    """A map-style dataset of prepared examples."""

    def __init__(self, source: Source, recipe: _Recipe) -> None:
        self._source, self._recipe = source, recipe

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> Example:
        return self.__getitems__([range(len(self))[index]])[0]

    def __getitems__(self, indexes: list[int]) -> list[Example]:
        return self._recipe(self._source.read_indexes(indexes).examples)
