"""ApplyMomentum and its D twin."""

from __future__ import annotations

from .common.declaration import (
    FLOATS,
    USE_LOCKING,
    Attr,
    Bound,
    Operator,
    Port,
    offered,
    plain_twin,
    scalar,
    state,
    states,
)
from .common.entry import entry
from .common.vector import Vec


def apply_momentum_d_compute(
    var: Vec, accum: Vec, lr: Vec, grad: Vec, momentum: Vec, *, use_nesterov: bool
) -> tuple[Vec, Vec]:
    """accum' = momentum*accum + grad
    var' = var - lr*accum', or with use_nesterov var - lr*(grad + momentum*accum')
    """
    accum = momentum * accum + grad
    return var - lr * (grad + momentum * accum if use_nesterov else accum), accum


INPUTS = (state("var"), state("accum"), scalar("lr", 1e-3, 0.5), Port("grad"), scalar("momentum", 0.5, 0.99))
APPLY_MOMENTUM_D = Operator(
    "ApplyMomentumD",
    "apply_momentum_d",
    INPUTS,
    states(INPUTS),
    offered(*FLOATS, on_ieee=["bfloat16"], ascend310=True),
    apply_momentum_d_compute,
    attrs=(Attr("use_nesterov", bool, False), USE_LOCKING),
    error=Bound(float32=4, half=0.7, cancels=True),
)
APPLY_MOMENTUM = plain_twin(APPLY_MOMENTUM_D)
apply_momentum_d = entry(APPLY_MOMENTUM_D)
