"""ApplyPowerSign and its D twin."""

from __future__ import annotations

from .apply_add_sign_d import BETA, SIGN_DECAY
from .common.declaration import plain_twin, scalar, state
from .common.entry import entry
from .common.optimizer import GRAD, LR, VAR, optimizer
from .common.rules import average, descend
from .common.vector import LARGEST, Vec, clamp, exp, maximum, minimum, sign, where


def apply_power_sign_d_compute(
    var: Vec, m: Vec, lr: Vec, logbase: Vec, sign_decay: Vec, beta: Vec, grad: Vec
) -> tuple[Vec, Vec]:
    """m' = beta*m + (1-beta)*grad
    var' = var - lr * exp(logbase*sign_decay*sign(grad)*sign(m')) * grad
    """
    m = average(m, beta, grad)
    exponent = logbase * sign_decay
    agreeing, opposed = lr * exp(exponent), lr * exp(-exponent)
    # The rate has three values. Any agreement but 0 is amplified until a clamp leaves one of the outer two.
    push = sign(m) * grad * 2.0**127 * where(agreeing, "lt", opposed, -LARGEST, LARGEST)
    return descend(var, clamp(push + lr, minimum(agreeing, opposed), maximum(agreeing, opposed)), grad), m


INPUTS = (VAR, state("m", special=(0.0,)), LR, scalar("logbase", 0.5, 1.5), SIGN_DECAY, BETA, GRAD)
APPLY_POWER_SIGN_D = optimizer("ApplyPowerSignD", "apply_power_sign_d", INPUTS, apply_power_sign_d_compute)
APPLY_POWER_SIGN = plain_twin(APPLY_POWER_SIGN_D)
apply_power_sign_d = entry(APPLY_POWER_SIGN_D)
