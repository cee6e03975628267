"""ApplyAdaMax and its D twin."""

from __future__ import annotations

from .common.declaration import plain_twin, state
from .common.entry import entry
from .common.optimizer import BETA1, BETA1_POWER, BETA2, EPSILON, GRAD, LR, VAR, optimizer, squares
from .common.rules import average
from .common.vector import Vec, maximum


def apply_ada_max_d_compute(
    var: Vec, m: Vec, v: Vec, beta1_power: Vec, lr: Vec, beta1: Vec, beta2: Vec, epsilon: Vec, grad: Vec
) -> tuple[Vec, Vec, Vec]:
    """m' = beta1*m + (1-beta1)*grad
    v' = max(beta2*v, |grad|)
    var' = var - lr/(1 - beta1_power) * m' / (v' + epsilon)
    """
    m, v = average(m, beta1, grad), maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * m / (v + epsilon), m, v


INPUTS = (VAR, state("m"), squares("v"), BETA1_POWER, LR, BETA1, BETA2, EPSILON, GRAD)
APPLY_ADA_MAX_D = optimizer("ApplyAdaMaxD", "apply_ada_max_d", INPUTS, apply_ada_max_d_compute)
APPLY_ADA_MAX = plain_twin(APPLY_ADA_MAX_D)
apply_ada_max_d = entry(APPLY_ADA_MAX_D)
