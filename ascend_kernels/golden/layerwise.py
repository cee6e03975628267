"""Huawei's SGD and LARS."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._reference import Array, golden, scalars, wide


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
    weight_decay, learning_rate = scalars(np.float32, weight_decay, learning_rate)
    w, g, trust, floor = wide(w, g, np.float32(hyperpara), np.float32(epsilon))
    w_norm, g_norm = np.sqrt(np.sum(w**2)), np.sqrt(np.sum(g**2))
    ratio = trust * w_norm / (g_norm + weight_decay * w_norm + floor)
    return (np.clip(ratio / learning_rate, 0, 1) if use_clip else ratio) * (g + weight_decay * w)
