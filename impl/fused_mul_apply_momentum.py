"""FusedMulApplyMomentum: momentum on a gradient that is still to be scaled, as under loss scaling."""

from __future__ import annotations

from .apply_momentum_d import apply_momentum_d_compute
from .common.declaration import USE_LOCKING, Port, scalar, state
from .common.entry import entry
from .common.optimizer import LR, MOMENTUM, USE_NESTEROV, VAR, optimizer
from .common.vector import Vec


def fused_mul_apply_momentum_compute(
    var: Vec, accum: Vec, lr: Vec, x1: Vec, momentum: Vec, x2: Vec, *, use_nesterov: bool
) -> tuple[Vec, Vec]:
    """accum' = momentum*accum + x1*x2
    var' = var - lr*accum', or with use_nesterov var - lr*(x1*x2 + momentum*accum')
    """
    return apply_momentum_d_compute(var, accum, lr, x1 * x2, momentum, use_nesterov=use_nesterov)


INPUTS = (VAR, state("accum"), LR, Port("x1"), MOMENTUM, scalar("x2", 0.01, 2))
FUSED_MUL_APPLY_MOMENTUM = optimizer(
    "FusedMulApplyMomentum",
    "fused_mul_apply_momentum",
    INPUTS,
    fused_mul_apply_momentum_compute,
    (USE_NESTEROV, USE_LOCKING),
    ascend310=True,
)
fused_mul_apply_momentum = entry(FUSED_MUL_APPLY_MOMENTUM)
