"""The states of the random generators of Python, numpy and torch as data, and numpy's scalars."""

import random
import sys
from typing import Any


def is_numpy_scalar(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def generator_state(value: Any) -> Any:
    numpy_random, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if type(value) is random.Random:
        version, words, gauss = value.getstate()
        return [version, list(words), gauss]
    if numpy_random and isinstance(value, numpy_random.Generator):
        return _plain(value.bit_generator.state)
    if numpy_random and isinstance(value, numpy_random.RandomState):
        return _plain(value.get_state(legacy=False))
    return value.get_state().tolist() if torch and isinstance(value, torch.Generator) else None


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    elif isinstance(state, dict):
        generator.set_state(state)
    else:
        torch = sys.modules["torch"]
        generator.set_state(torch.tensor(state, dtype=torch.uint8))
