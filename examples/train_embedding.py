"""Learns an embedding table with the sparse optimizer, from batches in which popular ids repeat."""

from __future__ import annotations

import mindspore as ms
import numpy as np
from mindspore import ops

from ascend_kernels.frameworks import mindspore as ak

ROWS, WIDTH, BATCH, STEPS = 100_000, 16, 512, 200


def main() -> None:
    rng = np.random.default_rng(0)
    wanted = rng.normal(size=(ROWS, WIDTH)).astype(np.float32)
    table = ms.Parameter(np.zeros((ROWS, WIDTH), np.float32), "table")
    accum = ms.Parameter(np.full((ROWS, WIDTH), 0.1, np.float32), "accum", requires_grad=False)

    def loss_of(rows: ms.Tensor, targets: ms.Tensor) -> ms.Tensor:
        return (rows - targets).square().sum()

    @ms.jit
    def step(ids: ms.Tensor, targets: ms.Tensor) -> ms.Tensor:
        # The gradient is that of the gathered rows, so nothing of the table's size is ever made.
        loss, gradient = ms.value_and_grad(loss_of)(ops.gather(table, ids, 0), targets)
        # An id that occurs twice takes two steps, one after the other.
        ak.sparse_apply_proximal_adagrad(table, accum, 0.5, 1e-4, 0.0, gradient, ids)
        return loss / targets.size

    seen = np.zeros(ROWS, bool)
    for number in range(STEPS + 1):
        ids = ((rng.zipf(1.5, BATCH) - 1) % ROWS).astype(np.int32)
        seen[ids] = True
        loss = step(ms.Tensor(ids), ms.Tensor(wanted[ids]))
        if number % 50 == 0:
            print(f"step {number:3}: {len(set(ids))} distinct ids in {BATCH}, loss {loss.asnumpy():.4f}")
    print(f"{seen.sum()} rows were looked up, and {table.asnumpy().any(1).sum()} of {ROWS} have changed")


if __name__ == "__main__":
    main()
