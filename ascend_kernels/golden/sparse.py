"""Row-wise updates. A repeated index takes one step for each occurrence, and reads what the last one stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._reference import Array, golden, scalars, wide
from .optimizers import apply_proximal_adagrad_d


def _update_rows(
    tables: Sequence[Array], gradients: Array, indices: Array, step: Callable[..., Sequence[Array]]
) -> tuple[Array, ...]:
    """`step(*rows, gradients)` gives the new rows. Steps on different rows are taken together."""
    results, (gradients,), indices = wide(*tables), wide(gradients), np.asarray(indices)
    if np.any((indices < 0) | (indices >= len(results[0]))):
        raise IndexError(f"an index lies outside the table's {len(results[0])} rows")
    waiting = np.arange(indices.size)
    while waiting.size:
        rows, first = np.unique(indices[waiting], return_index=True)
        stored = wide(*(result[rows].astype(table.dtype) for result, table in zip(results, tables, strict=True)))
        for result, new in zip(results, step(*stored, gradients[waiting[first]]), strict=True):
            result[rows] = new
        waiting = np.delete(waiting, first)
    return tuple(results)


@golden()
def sparse_apply_proximal_adagrad(
    var: Array, accum: Array, lr: Any, l1: Any, l2: Any, grad: Array, indices: Array, *, use_locking: bool = False
) -> tuple[Array, ...]:
    lr, l1, l2 = scalars(var.dtype, lr, l1, l2)

    def step(var: Array, accum: Array, grad: Array) -> tuple[Array, Array]:
        return apply_proximal_adagrad_d(var, accum, lr, l1, l2, grad)

    return _update_rows((var, accum), grad, indices, step)


sparse_apply_proximal_adagrad_d = sparse_apply_proximal_adagrad


@golden()
def sgd_dense_param_sparse_grad(
    param: Array,
    learning_rate: Any,
    grad_values: Array,
    grad_rows: Array,
    master_param: Any = None,
    *,
    multi_precision: bool = False,
) -> tuple[Array, ...]:
    (rate,) = scalars(np.float32, learning_rate)
    tables = (param, master_param) if multi_precision else (param,)
    return _update_rows(tables, grad_values, grad_rows, lambda *rows: [rows[-2] - rate * rows[-1]] * len(tables))
