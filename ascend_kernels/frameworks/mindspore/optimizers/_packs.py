"""Lays parameters end to end in one buffer. Each stays a Parameter of its own, with its name, in a part of it."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import ops
from mindspore.utils.dlpack import from_dlpack, to_dlpack

from .. import _custom, _host

_NUMBERS = itertools.count()


def joined(members: Sequence[Any]) -> Any:
    """A copy of the members, as a Parameter that no Cell lists and so no checkpoint holds."""
    values = ops.concat([member.init_data().reshape(-1) for member in members])
    return ms.Parameter(values, f"ascend_kernels_pack_{next(_NUMBERS)}", requires_grad=False)


def _starts(members: Sequence[Any]) -> Iterator[tuple[Any, int]]:
    return zip(members, itertools.accumulate((member.size for member in members), initial=0), strict=False)


def on_host(members: Sequence[Any]) -> Any:
    """Move the members into a new buffer. MindSpore's own views will not do: a graph works on copies of them."""
    buffer = joined(members)
    for member, start in _starts(members):
        member.assign_value(ms.Tensor.from_numpy(buffer.asnumpy()[start : start + member.size].reshape(member.shape)))
    return buffer


def on_device(members: Sequence[Any]) -> Any:
    """The same for memory that NumPy cannot see. With no `mirrors` there, the members must never leave it."""
    buffer = joined(members)
    for member, start in _starts(members):
        member.assign_value(from_dlpack(to_dlpack(buffer.narrow(0, start, member.size).view(member.shape))))
        member.__class__ = _pinned(member.__class__)
    return buffer


class Pinned:
    """A Parameter that keeps its memory. `set_data`, and so loading a checkpoint, would otherwise replace it."""

    def assign_value(self: Any, value: Any) -> Any:
        if value.shape != self.shape:
            raise ValueError(f"{self.name} is packed, so its shape cannot change from {self.shape} to {value.shape}")
        with ms._no_grad():
            self.copy_(value)
        return self


@functools.cache
def _pinned(kind: type) -> type:
    return type(kind.__name__, (Pinned, kind), {})


def mirrors(packed: Sequence[tuple[Any, Sequence[Any]]]) -> tuple[tuple[Any, ...], Any, Any]:
    """For a CPU: the buffers and their members, and a primitive of them to run before the updates and one for after.

    They tell the compiler that the members are written. They also carry the values of each member that lies outside its
    buffer to it and back.
    """
    tensors = (*(buffer for buffer, _ in packed), *(member for _, members in packed for member in members))
    parts = [
        (number, start * member.itemsize, member.nbytes)
        for number, (_, members) in enumerate(packed)
        for member, start in _starts(members)
    ]

    @functools.lru_cache(maxsize=1)
    def strays(addresses: tuple[int, ...]) -> list[tuple[int, int, int]]:
        own = addresses[len(packed) :]
        places = [(addresses[number] + start, at, size) for (number, start, size), at in zip(parts, own, strict=True)]
        return [place for place in places if place[0] != place[1]]

    def gather(addresses: tuple[int, ...]) -> None:
        for part, member, size in strays(addresses[:-1]):
            ctypes.memmove(part, member, size)

    def scatter(addresses: tuple[int, ...]) -> None:
        for part, member, size in strays(addresses[:-1]):
            ctypes.memmove(member, part, size)

    before, after = (
        _custom.writing(_host.custom(run, [1], ms.int32), [True] * len(tensors)) for run in (gather, scatter)
    )
    return tensors, before, after
