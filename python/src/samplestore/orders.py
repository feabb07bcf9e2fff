"""The orders of a loader, with the names and settings of the Go package sampler.

A list of orders is a chain: each runs over the output of the one before it. An order that needs no
setting can be given by its name in lower case, such as "shuffle".
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from samplestore import _arrow
from samplestore._errors import InvalidError
from samplestore._sources import spell

__all__ = ["PK", "List", "Order", "PerClass", "Random", "Sequential", "Shuffle", "Weighted", "Window"]


class Order:
    """Says which rows make an epoch, and in what sequence."""


@dataclass(frozen=True)
class Sequential(Order):
    """The rows in their own order, from start, and at most count of them."""

    start: int = 0
    count: int = 0


@dataclass(frozen=True)
class Shuffle(Order):
    """Each row once an epoch, or at most count rows, in a random order. once repeats the first epoch."""

    count: int = 0
    once: bool = False


@dataclass(frozen=True)
class Random(Order):
    """Uniform draws with replacement: count an epoch, or as many as there are rows."""

    count: int = 0


@dataclass(frozen=True, eq=False)
class List(Order):
    """The given rows in the given order. They may repeat."""

    rows: npt.ArrayLike


@dataclass(frozen=True)
class Window(Order):
    """A shuffle for data far larger than memory: of the chunks, then of the rows in each window of them.

    A window has at most this many chunks, or samples. The default is 32 chunks.
    """

    chunks: int = 0
    samples: int = 0


@dataclass(frozen=True, eq=False)
class Weighted(Order):
    """Draws in proportion to weights, given for rows or for classes by label.

    balanced gives a weight of 1 to each class not named, and distinct draws without replacement.
    """

    rows: npt.ArrayLike | None = None
    classes: Mapping[Any, float] | None = None
    balanced: bool = False
    distinct: bool = False
    count: int = 0


@dataclass(frozen=True)
class PK(Order):
    """Batches of p distinct classes with k rows each, for metric learning. An epoch has this many batches."""

    p: int
    k: int
    batches: int = 0


@dataclass(frozen=True)
class PerClass(Order):
    """k rows from every class, with replacement, one class after another: shuffled, or sorted by label."""

    k: int
    sorted: bool = False
    count: int = 0


def _to_json(order: Order | str | Sequence[Order | str]) -> tuple[list[Any], dict[str, npt.NDArray[Any]]]:
    """Returns the links of a chain, and apart from them their long lists, each named by its link's place."""
    links: list[Any] = []
    tables: dict[str, npt.NDArray[Any]] = {}
    for link in order if isinstance(order, list | tuple) else [order]:
        if isinstance(link, str):
            links.append({link: {}})
            continue
        if not isinstance(link, Order):
            raise InvalidError(f"{link!r} is not an order; give a name, or an instance from samplestore.orders")
        settings = dict(vars(link))
        rows = settings.pop("rows", None)
        if isinstance(link, List):
            tables[str(len(links))] = _arrow.integers(rows, "rows")
        elif rows is not None:
            weights = _arrow.unmasked(rows).astype(np.float64, copy=False)
            if weights.ndim != 1:
                raise InvalidError(f"the weights have shape {weights.shape}; give one for each row")
            tables[str(len(links))] = weights
        if settings.get("classes") is not None:
            settings["classes"] = {spell(label, "a label"): w for label, w in settings["classes"].items()}
        links.append({re.sub(r"(?<=[a-z])(?=[A-Z])", "-", type(link).__name__).lower(): settings})
    return links, tables
