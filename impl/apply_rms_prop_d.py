"""ApplyRMSProp, and its D twin, which takes rho, momentum and epsilon as attributes."""

from __future__ import annotations

from .common.declaration import state
from .common.entry import entry
from .common.optimizer import EPSILON, GRAD, LR, MOMENTUM, RHO, VAR, optimizer, squares, twins_with_attrs
from .common.rules import average_square
from .common.vector import Operand, Vec, sqrt


def rms_prop_step(
    var: Vec, mom: Vec, variance: Vec, lr: Vec, momentum: Operand, epsilon: Operand, grad: Vec
) -> tuple[Vec, Vec]:
    """The new var and mom."""
    mom = momentum * mom + lr * grad / sqrt(variance + epsilon)
    return var - mom, mom


def apply_rms_prop_compute(
    var: Vec, ms: Vec, mom: Vec, lr: Vec, rho: Operand, momentum: Operand, epsilon: Operand, grad: Vec
) -> tuple[Vec, Vec, Vec]:
    """ms' = rho*ms + (1-rho)*grad^2
    mom' = momentum*mom + lr*grad / sqrt(ms' + epsilon)
    var' = var - mom'
    """
    ms = average_square(ms, rho, grad)
    var, mom = rms_prop_step(var, mom, ms, lr, momentum, epsilon, grad)
    return var, ms, mom


INPUTS = (VAR, squares("ms"), state("mom"), LR, RHO, MOMENTUM, EPSILON, GRAD)
APPLY_RMS_PROP, APPLY_RMS_PROP_D = twins_with_attrs(
    optimizer("ApplyRMSPropD", "apply_rms_prop_d", INPUTS, apply_rms_prop_compute),
    rho=(0.9, 0.99),
    momentum=(0.9, 0.0),
    epsilon=(1e-10, 0.05),
)
apply_rms_prop_d = entry(APPLY_RMS_PROP_D)
