"""ApplyCenteredRMSProp and its D twin."""

from __future__ import annotations

from .apply_rms_prop_d import rms_prop_step
from .common.declaration import plain_twin, state
from .common.entry import entry
from .common.optimizer import EPSILON, GRAD, LR, MOMENTUM, RHO, VAR, optimizer
from .common.vector import Vec


def apply_centered_rms_prop_d_compute(
    var: Vec, mg: Vec, ms: Vec, mom: Vec, lr: Vec, rho: Vec, momentum: Vec, epsilon: Vec, grad: Vec
) -> tuple[Vec, Vec, Vec, Vec]:
    """mg' = rho*mg + (1-rho)*grad
    ms' = rho*ms + (1-rho)*grad^2
    mom' = momentum*mom + lr*grad / sqrt((ms' - mg'^2) + epsilon)
    var' = var - mom'
    """
    weighted = (1 - rho) * grad
    mg, ms = rho * mg + weighted, rho * ms + weighted * grad
    var, mom = rms_prop_step(var, mom, ms - mg * mg, lr, momentum, epsilon, grad)
    return var, mg, ms, mom


# A mean square exceeds the square of its mean.
MEANS = (state("mg", typical=(-0.7, 0.7)), state("ms", typical=(1.0, 4.0)))
INPUTS = (VAR, *MEANS, state("mom"), LR, RHO, MOMENTUM, EPSILON, GRAD)
APPLY_CENTERED_RMS_PROP_D = optimizer(
    "ApplyCenteredRMSPropD", "apply_centered_rms_prop_d", INPUTS, apply_centered_rms_prop_d_compute
)
APPLY_CENTERED_RMS_PROP = plain_twin(APPLY_CENTERED_RMS_PROP_D)
apply_centered_rms_prop_d = entry(APPLY_CENTERED_RMS_PROP_D)
