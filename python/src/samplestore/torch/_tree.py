"""A state_dict as JSON and tensors. Decoding builds only the types that are listed here, and runs no code.

Null, booleans, numbers, strings and lists are themselves. Any other value is an object whose one key is its type.
"""

import collections
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from samplestore._errors import InvalidError

_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "size": torch.Size}
_MAPPINGS: dict[str, type] = {"counter": collections.Counter, "ordered": collections.OrderedDict, "dict": dict}


class Encoder:
    """Collects the tensors of one tree. One that appears twice, as tied weights do, is kept once."""

    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}
        """By their paths in the tree, which for a module are the keys of its state_dict."""
        self._names: dict[object, str] = {}

    def encode(self, value: Any, path: str = "") -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, torch.Tensor):
            return {"tensor": self._keep(value, path)}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            values = torch.from_numpy(np.require(value, value.dtype.newbyteorder("="), ["C", "W"]))
            return {"array" if isinstance(value, np.ndarray) else "number": self._keep(values, path)}
        if isinstance(value, Mapping):
            return self._encode_mapping(value, path)
        if type(value) is list:
            return self._encode_items(value, path)
        if type(value) is collections.deque:
            return {"deque": [self._encode_items(value, path), value.maxlen]}
        for tag, kind in _COLLECTIONS.items():
            if type(value) is kind:
                return {tag: self._encode_items(value, path)}
        return _encode_leaf(value, path)

    def _encode_items(self, items: Any, path: str) -> list[Any]:
        return [self.encode(item, _below(path, i)) for i, item in enumerate(items)]

    def _encode_mapping(self, mapping: Mapping[Any, Any], path: str) -> Any:
        tag = next((tag for tag, kind in _MAPPINGS.items() if isinstance(mapping, kind)), "dict")
        pairs = [[self.encode(key, path), self.encode(item, _below(path, key))] for key, item in mapping.items()]
        if hasattr(mapping, "_metadata"):  # the versions of a module's layers
            return {"module": [pairs, self.encode(mapping._metadata, path)]}
        return {tag: pairs}

    def _keep(self, tensor: Any, path: str) -> str:
        _check_plain(tensor, path)
        memory = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        identity = *memory, tensor.is_conj(), tensor.is_neg()
        if identity in self._names and tensor.numel():
            return self._names[identity]
        name = path or "value"
        while name in self.tensors or name == "__metadata__":
            name += "'"
        self._names[identity], self.tensors[name] = name, tensor.detach()
        return name


def _below(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _check_plain(tensor: Any, path: str) -> None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise InvalidError(
            f"{path} is a {type(tensor).__name__}, and not a plain tensor; "
            "save a sharded model with torch.distributed.checkpoint, and run a lazy one first"
        )
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested or tensor.is_meta:
        raise InvalidError(f"{path} is not a dense tensor with values; give a blob of torch.save to store.checkpoint")


def _encode_leaf(value: Any, path: str) -> Any:
    match value:
        case bytes():
            return {"bytes": value.hex()}
        case complex():
            return {"complex": [value.real, value.imag]}
        case torch.dtype():
            return {"dtype": name_of(value)}
        case torch.device():
            return {"device": str(value)}
    raise InvalidError(
        f"{path or 'the state'} is a {type(value).__name__}, which could not be loaded without running its code; "
        "let state_dict give tensors, numbers, strings, lists and dicts"
    )


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> Any:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"this PyTorch has no type {name!r}")
    return dtype


def decode(tree: Any, tensors: Mapping[str, Any]) -> Any:
    """Raises LookupError, TypeError or ValueError for a tree that no Encoder made."""

    def value_of(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(value_of, node))
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](value_of(content))
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(value_of(content)))
        return builders[tag](content)

    def module(content: Any) -> Any:
        state: Any = collections.OrderedDict(value_of(content[0]))
        state._metadata = value_of(content[1])
        return state

    builders: dict[str, Callable[[Any], Any]] = {
        "tensor": tensors.__getitem__,
        "array": lambda name: tensors[name].numpy(),
        "number": lambda name: tensors[name].numpy()[()],
        "module": module,
        "deque": lambda content: collections.deque(value_of(content[0]), content[1]),
        "bytes": bytes.fromhex,
        "complex": lambda parts: complex(*parts),
        "dtype": dtype_named,
        "device": torch.device,
    }
    return value_of(tree)
