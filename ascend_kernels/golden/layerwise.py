"""Huawei's SGD and LARS."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._reference import Array, golden, scalars, wide
from .optimizers import lars_v2_update


@golden(outputs=1)
def sgd(
    parameters: Array,
    gradient: Array,
    learning_rate: Any,
    accum: Array,
    momentum: Any,
    stat: Array,
    *,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> tuple[Array, Array, Array]:
    learning_rate, momentum = scalars(parameters.dtype, learning_rate, momentum)
    damping, decay = wide(np.float32(dampening), np.float32(weight_decay))
    parameters, step, accum, stat = wide(parameters, gradient, accum, stat)
    if decay:
        step = step + decay * parameters
    if momentum != 0:
        accum = np.where(stat > 0, step, momentum * accum + (1 - damping) * step)
        step, stat = step + momentum * accum if nesterov else accum, np.zeros_like(stat)
    return parameters - learning_rate * step, accum, stat


@golden()
def lars_v2(
    w: Array,
    g: Array,
    weight_decay: Any,
    learning_rate: Any,
    *,
    hyperpara: float = 0.001,
    epsilon: float = 1e-5,
    use_clip: bool = False,
) -> Array:
    sums = (np.sum(tensor**2).reshape(1) for tensor in wide(w, g))
    return lars_v2_update(w, g, *sums, weight_decay, learning_rate, hyperpara, epsilon, use_clip)
