"""FakeQuantWithMinMaxVarsGradient."""

from __future__ import annotations

from typing import Any

from .common.cann import cce
from .common.declaration import Shape
from .common.entry import entry
from .common.quantization import fake_quant, gradient_terms, nudged_grid
from .common.vector import Vec


def fake_quant_with_min_max_vars_gradient_compute(
    gradients: Vec, x: Vec, low: Vec, high: Vec, **attrs: Any
) -> tuple[Vec, ...]:
    """backprops_wrt_x = gradients * (lo <= x <= hi), where [lo, hi] is the shifted range of FakeQuantWithMinMaxVars
    backprops_wrt_min = sum(gradients * (x < lo));  backprops_wrt_max = sum(gradients * (x > hi))
    If min = max = 0, they are gradients, 0 and 0.
    """
    # One sum of pairs takes a single pass; the other output must then lie on the way to it.
    passed, below, above = gradient_terms(gradients, x, nudged_grid(low, high, **attrs), chained=True)
    return (passed, *map(low.holding, cce.tuple_sum([below.tensor, above.tensor], [0])))


FAKE_QUANT_WITH_MIN_MAX_VARS_GRADIENT = fake_quant(
    "FakeQuantWithMinMaxVarsGradient",
    "fake_quant_with_min_max_vars_gradient",
    fake_quant_with_min_max_vars_gradient_compute,
    Shape.SCALAR,
    gradient=True,
)
fake_quant_with_min_max_vars_gradient = entry(FAKE_QUANT_WITH_MIN_MAX_VARS_GRADIENT)
