"""Allocates results. Large ones reuse the memory of results that are gone.

The system hands out a large block untouched, and faulting its pages in takes longer than most kernels do.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

_SMALLEST_REUSED = 1 << 18
#: The most idle memory that is kept.
MOST_IDLE_BYTES = 1 << 28
_CACHE_LINE = 64
#: Idle blocks by address, oldest first. Single dict operations are atomic, and a finaliser could not take a lock.
_idle: dict[int, Array] = {}
#: A caller that has memory for the results already lists it here, in their order. Large results take it from the list.
destinations: ContextVar[list[Array] | None] = ContextVar("destinations", default=None)


def allocator(shape: tuple[int, ...], dtype: Any, order: Any = "C") -> Callable[[], Array]:
    """A function that returns a new array with unspecified contents."""
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_REUSED:
        return functools.partial(np.empty, shape, dtype, *([order] if order != "C" else []))

    def allocate() -> Array:
        offered = destinations.get()
        if offered and (offered[0].shape, offered[0].dtype, "C") == (shape, dtype, order):
            return offered.pop(0)
        if size > MOST_IDLE_BYTES - _CACHE_LINE:
            return np.empty(shape, dtype, order)
        return np.ndarray(shape, dtype, np.asarray(_Lease(size)), order=order)

    return allocate


class _Lease:
    """The base of a result and of all its views. When the last of them is gone, the block becomes idle."""

    def __init__(self, size: int) -> None:
        self._block = None
        self._address, self._block = _take(size + _CACHE_LINE)
        data = (self._address + -self._address % _CACHE_LINE, False)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}

    def __del__(self, idle: dict[int, Array] = _idle, most: int = MOST_IDLE_BYTES) -> None:
        if self._block is None:
            return
        idle[self._address] = self._block
        kept = 0
        for count, (address, block) in enumerate(reversed(idle.copy().items())):
            kept += block.size
            if kept > most or count >= 16:
                idle.pop(address, None)


def _take(size: int) -> tuple[int, Array]:
    for address, block in reversed(_idle.copy().items()):
        if block.size == size and _idle.pop(address, None) is not None:
            return address, block
    block = np.empty(size, np.uint8)
    return block.ctypes.data, block
