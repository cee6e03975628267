"""The step that all optimizers share: groups, weight decay, loss scale, schedules and packs."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import mindspore as ms
import ml_dtypes  # noqa: F401  (names bfloat16 for NumPy)
import numpy as np
from mindspore import nn, ops
from mindspore.common.sparse_tensor import RowTensorInner
from mindspore.nn.optim.optimizer import _apply_decay, _apply_grad_centralization, _grad_scale

from ...packing import packs
from .. import _ascend
from .._signature import dtype_name
from . import _packs

#: A number, a list or Tensor with a value for each step, or a Cell that takes the step.
Rate: TypeAlias = Any
_FLOATS = ("float32", "float16", "bfloat16")
#: On a CPU, copying a larger parameter and its gradient takes longer than the call that packing would save.
_MOST_BYTES_ON_HOST = 1 << 16


class Compiled(nn.Optimizer):
    """An optimizer whose step is one graph, of the backend that runs our kernels."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._on_ascend = _ascend.is_active()

    def construct(self, gradients: Any) -> Any:
        return self._step_on_ascend(gradients) if self._on_ascend else self._step_on_host(gradients)

    @ms.jit
    def _step_on_host(self, gradients: Any) -> Any:
        return self._step(gradients)

    @ms.jit(backend=_ascend.BACKEND)
    def _step_on_ascend(self, gradients: Any) -> Any:
        return self._step(gradients)

    def _check_gradients(self, gradients: Any) -> None:
        if len(gradients) != len(self.parameters):
            raise ValueError(f"got {len(gradients)} gradients for {len(self.parameters)} parameters")

    def _number(self, name: str, value: Any, low: float = 0.0, high: float = math.inf, ends: bool = True) -> float:
        """A hyperparameter between `low` and `high` that keeps its meaning in the parameters' dtype."""
        label = f"{type(self).__name__}: {name}"
        if not isinstance(value, int | float) or isinstance(value, bool):
            raise TypeError(f"{label} must be a number, but is {value!r}")
        if not math.isfinite(value) or not (low <= value <= high if ends else low < value < high):
            raise ValueError(f"{label} is {value}, but must be in {'(['[ends]}{low:g}, {high:g}{')]'[ends]}")
        for dtype in {dtype_name(parameter.dtype) for parameter in self.parameters}:
            with np.errstate(over="ignore"):
                held = float(np.array(float(value), dtype))
            if held != value and (abs(held) in (0, math.inf) or held == high):
                raise ValueError(f"{label} is {value}, which would be {held:g} in the parameters' dtype, {dtype}")
        return float(value)

    def _flag(self, name: str, value: Any) -> bool:
        if not isinstance(value, bool):
            raise TypeError(f"{type(self).__name__}: {name} must be True or False, but is {value!r}")
        return value


class Elementwise(Compiled):
    """A rule that treats each element alone, so that parameters can share a launch.

    A subclass makes its states, passes them to `_start`, and defines `_update`.
    """

    def __init__(self, params: Any, learning_rate: Any, weight_decay: Any, loss_scale: float) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        for parameter in self.parameters:
            if dtype_name(parameter.dtype) not in _FLOATS:
                raise TypeError(f"{parameter.name} is {dtype_name(parameter.dtype)}, but must be one of {_FLOATS}")
        if isinstance(learning_rate, int | float):
            self._number("learning_rate", learning_rate)

    def _advance(self) -> Any:
        """Called once in a step; `_update` receives the result."""
        return ()

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        """`state` is a parameter or a pack, then its states."""
        raise NotImplementedError

    def _update_rows(self, state: Any, grad: Any, lr: Any) -> Any:
        raise TypeError("got a sparse gradient, which only ProximalAdagrad takes")

    def _state(self, prefix: str, value: float = 0.0) -> Any:
        return self.parameters.clone(prefix=prefix, init=value)

    def _start(self, pack: bool | None, *states: Any) -> None:
        packing = not self._on_ascend if pack is None else self._flag("pack", pack)
        if packing and ms.get_auto_parallel_context("parallel_mode") not in ("stand_alone", "data_parallel"):
            raise ValueError("sharded parameters cannot be packed; pass pack=False")
        columns = tuple(zip(self.parameters, *states, strict=True))
        kinds = [self._kind(number) if packing else None for number in range(len(columns))]
        if pack is None:
            kinds = [
                kind if p.nbytes <= _MOST_BYTES_ON_HOST else None
                for kind, p in zip(kinds, self.parameters, strict=True)
            ]
        #: The positions in `parameters` that share each launch.
        self.packs = tuple(packs([parameter.nbytes for parameter in self.parameters], kinds))
        members = [list(zip(*(columns[number] for number in run), strict=True)) for run in self.packs]
        if self._on_ascend:
            buffers = tuple(tuple(map(_packs.on_device, rows)) for rows in members)
        else:  # a graph that is already compiled would go on reading the old memory of a parameter that moved
            buffers = tuple((_packs.joined(rows[0]), *map(_packs.on_host, rows[1:])) for rows in members)
        packed = [pair for row in zip(buffers, members, strict=True) for pair in zip(*row, strict=True)]
        taken = {number for run in self.packs for number in run}
        # Set past Cell, which would list the buffers among the parameters.
        self.__dict__.update(
            _columns=columns,
            _buffers_of_packs=buffers,
            _alone=tuple(number for number in range(len(columns)) if number not in taken),
            _mirrors=_packs.mirrors(packed) if packed and not self._on_ascend else None,
        )

    def _kind(self, number: int) -> Any:
        """Equal for parameters that take the same step; None for one that must stay alone."""
        parameter = self.parameters[number]
        is_centred = self.is_group and self.grad_centralization_flags[number]
        # Another optimizer may own its memory, and NumPy cannot see bfloat16 Tensors.
        if is_centred or isinstance(parameter, _packs.Pinned) or parameter.dtype == ms.bfloat16:
            return None
        rate = id(self.group_lr[number]) if self.is_group else None
        decay = (
            self.group_weight_decay[number] if self.is_group else self.exec_weight_decay and self.decay_flags[number]
        )
        return parameter.dtype, rate, id(decay.weight_decay) if isinstance(decay, nn.Cell) else decay

    def _step(self, gradients: Any) -> Any:
        self._check_gradients(gradients)
        gradients = self._grad_sparse_indices_deduplicate(gradients)
        schedules = self.get_lr(), self.get_weight_decay()
        # The result is a Tensor that depends on every update: the compiler drops what leads only to a constant.
        done = self.assignadd(self.global_step, self.global_step_increase_tensor)
        shared = self._advance()
        alone, joined = self._alone, ()  # type: Any, Any
        for run, buffers in zip(self.packs, self._buffers_of_packs):  # noqa: B905
            parts = [self._flat(number, gradients[number]) for number in run]
            if len([part for part in parts if part is None]):
                alone += run
            else:  # the backward pass may read any parameter until its last gradient is done
                joined += ((run[0], buffers, ops.depend(ops.concat(parts), gradients)),)
        for number in alone:
            done = ops.depend(done, self._apply(number, self._columns[number], gradients[number], schedules, shared))
        if self._mirrors is not None:
            done = ops.depend(done, self._mirrors[1](*self._mirrors[0]))
        for number, buffers, gradient in joined:
            done = ops.depend(done, self._apply(number, buffers, gradient, schedules, shared))
        return done if self._mirrors is None else ops.depend(done, self._mirrors[2](*self._mirrors[0]))

    def _flat(self, number: int, gradient: Any) -> Any:
        if isinstance(gradient, RowTensorInner):
            return None
        return _fitted(gradient, self.parameters[number]).reshape(-1)

    def _apply(self, number: int, state: Any, gradient: Any, schedules: Any, shared: Any) -> Any:
        rates, decays = schedules
        var, is_sparse = state[0], isinstance(gradient, RowTensorInner)
        if not is_sparse:
            gradient = _fitted(gradient, var)
        if self.exec_weight_decay:
            gradient = _apply_decay(
                decays[number] if self.is_group else decays, self.decay_flags[number], var, gradient
            )
        if self.is_group:
            gradient = _apply_grad_centralization(self.grad_centralization_flags[number], gradient)
        if self.need_scale:
            gradient = _grad_scale(self.reciprocal_scale, gradient)
        lr = like(rates[number] if self.is_group_lr else rates, var)
        return self._update_rows(state, gradient, lr) if is_sparse else self._update(state, gradient, lr, shared)


def like(tensor: Any, other: Any) -> Any:
    return tensor if tensor.dtype == other.dtype else ops.cast(tensor, other.dtype)


def _fitted(gradient: Any, parameter: Any) -> Any:
    if gradient.shape != parameter.shape:
        raise ValueError(f"a parameter of shape {parameter.shape} got a gradient of shape {gradient.shape}")
    return like(gradient, parameter)
