"""Models and optimisers in a store's checkpoints. docs/frameworks.md describes the blobs."""

import json
import random
from collections.abc import Mapping
from typing import Any, Literal, overload

import numpy as np
import torch

from samplestore._checkpoint import Checkpoint, PendingCheckpoint, blob_pieces
from samplestore._errors import CorruptError, InvalidError, NotFoundError, VersionError
from samplestore._ranks import Ranks
from samplestore._store import Store
from samplestore.torch import _generators, _tensors, _tree

_INDEX, _GENERATORS = "torch.json", "torch.generators"
_VERSION = 1

type Objects = Mapping[str, Any]


@overload
def save(
    store: Store, step: int, objects: Objects, *, name: str = "", background: Literal[False] = False
) -> Checkpoint: ...


@overload
def save(
    store: Store, step: int, objects: Objects, *, name: str = "", background: Literal[True]
) -> PendingCheckpoint: ...


def save(
    store: Store, step: int, objects: Objects, *, name: str = "", background: bool = False
) -> Checkpoint | PendingCheckpoint:
    """Is store.checkpoint, with the state of each object and of the global generators.

    An object has state_dict and load_state_dict, or is a generator. Its tensors become the blob of its name.
    In the background, it returns once they have been copied, and training may go on.
    """
    _check(objects)
    store._session.await_checkpoint()  # so that no more than one copy is held
    index: dict[str, Any] = {"version": _VERSION, "rank": _rank(), "objects": {}}
    blobs = {}
    states = {key: _state_of(value) for key, value in objects.items()}
    for key, state in (states | {_GENERATORS: _generators.get_states()}).items():
        encoder = _tree.Encoder()
        try:
            tree = encoder.encode(state)
        except InvalidError as error:
            raise InvalidError(f"cannot save {key!r}: {error}") from None
        entries = _tensors.entries_of(encoder.tensors)
        index["objects"][key] = {"state": tree, "tensors": entries}
        blobs[key] = (_tensors.snapshot if background else _tensors.pieces_of)(entries, encoder.tensors)
    blobs[_INDEX] = blob_pieces(_INDEX, json.dumps(index).encode())
    pending = store._begin_checkpoint(step, blobs, name, background)
    return pending if background else pending.result()


def load(source: Store | Checkpoint, objects: Objects) -> int:
    """Resumes a store, gives the objects and the global generators their saved states, and returns the step.

    On a first run it returns 0 and changes no object. Given a checkpoint, it loads that, and resumes nothing.
    """
    _check(objects)
    checkpoint = source.resume() if isinstance(source, Store) else source
    sizes = checkpoint.blobs
    if not sizes and not checkpoint.step and isinstance(source, Store):
        return 0
    if _INDEX not in sizes:
        raise NotFoundError(f"{checkpoint!r} was not made by samplestore.torch.save; its blobs are {list(sizes)}")
    if missing := [key for key in objects if key not in sizes]:
        saved = [key for key in sizes if key not in (_INDEX, _GENERATORS)]
        raise NotFoundError(f"{checkpoint!r} has no {missing[0]!r}; it has {saved}")
    rank, states = _read_states(checkpoint, [*objects, _GENERATORS], sizes)
    for key, value in objects.items():
        _set_state(value, states.pop(key))
    if rank == _rank():  # or all ranks would draw the same numbers
        _generators.set_states(states[_GENERATORS])
    return checkpoint.step


def _read_states(checkpoint: Checkpoint, keys: list[str], sizes: dict[str, int]) -> tuple[int, dict[str, Any]]:
    """Reads all before any is loaded, so that damage changes no object."""
    states, key = {}, _INDEX
    try:
        index = json.loads(checkpoint.blob(_INDEX))
        if index["version"] != _VERSION:
            raise VersionError(f"{checkpoint!r} was saved by a newer release of samplestore")
        for key in keys:
            saved = index["objects"][key]
            entries = [_tensors.Entry(*entry) for entry in saved["tensors"]]
            tensors = _tensors.read(entries, sizes[key], checkpoint._pieces(key))
            states[key] = _tree.decode(saved["state"], tensors)
        return index["rank"], states
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise CorruptError(f"{key!r} of {checkpoint!r} is not as samplestore.torch.save writes it: {error}") from error


def _check(objects: Objects) -> None:
    if not isinstance(objects, Mapping):
        raise InvalidError('each object needs a name, as in {"model": model}')
    for key, value in objects.items():
        if not isinstance(key, str) or key in (_INDEX, _GENERATORS):
            raise InvalidError(f"{key!r} cannot be an object's name")
        is_generator = isinstance(value, torch.Generator | np.random.Generator | random.Random)
        if not is_generator and not (hasattr(value, "state_dict") and hasattr(value, "load_state_dict")):
            raise InvalidError(
                f"{key!r} is a {type(value).__name__}; give the object itself, which has state_dict and load_state_dict"
            )


def _state_of(value: Any) -> Any:
    match value:
        case torch.Generator():
            return value.get_state()
        case np.random.Generator():
            return value.bit_generator.state
        case random.Random():
            return value.getstate()
    return value.state_dict()


def _set_state(value: Any, state: Any) -> None:
    match value:
        case torch.Generator():
            value.set_state(state)
        case np.random.Generator():
            value.bit_generator.state = state
        case random.Random():
            value.setstate(state)
        case _:
            value.load_state_dict(state)


def _rank() -> int:
    return Ranks(None, None).guess().rank
