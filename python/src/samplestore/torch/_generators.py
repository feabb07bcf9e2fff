"""The global generators of Python, NumPy and PyTorch."""

import contextlib
import hashlib
import random
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch


def seed_for_step(seed: int, step: int, rank: int) -> None:
    """Gives each generator of the CPU a seed of its own, so that no two draw the same numbers."""
    digest = hashlib.blake2b(f"{seed} {step} {rank}".encode(), digest_size=20).digest()
    for_python, for_torch, for_numpy = struct.unpack("<QQI", digest)
    random.seed(for_python)
    np.random.seed(for_numpy)
    torch.default_generator.manual_seed(for_torch)


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Puts the generators of the CPU back as they were."""
    of_python, of_numpy, of_torch = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        torch.set_rng_state(of_torch)


def get_states() -> dict[str, Any]:
    """Returns plain values and tensors, which torch.load takes with weights_only. It has the current device's too."""
    states = {
        "python": random.getstate(),
        "numpy": _without_arrays(np.random.get_state(legacy=False)),
        "torch": torch.get_rng_state(),
    }
    device = torch.accelerator.current_accelerator(check_available=True)
    if device is not None and _is_in_use(device):
        states[device.type] = torch.get_device_module(device).get_rng_state()
    return states


def set_states(states: dict[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"].cpu())
    device = torch.accelerator.current_accelerator(check_available=True)
    if device is not None and device.type in states:
        torch.get_device_module(device).set_rng_state(states[device.type].cpu())


def _is_in_use(device: Any) -> bool:
    """To ask an unused device for its generator would start it."""
    module = torch.get_device_module(device)
    return not hasattr(module, "is_initialized") or bool(module.is_initialized())


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
