"""A DataLoader and checkpoints for PyTorch, which the rest of the package does not need."""

from samplestore._loader import pass_for_iterable_dataset
from samplestore.torch import _updates  # noqa: F401  it counts from here on
from samplestore.torch._checkpoints import load, save
from samplestore.torch._data_loader import DataLoader

__all__ = ["DataLoader", "load", "save"]

DataLoader.__module__ = __name__
pass_for_iterable_dataset()
