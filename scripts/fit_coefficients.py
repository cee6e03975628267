"""Fit the coefficients of the math kernels, and print them as the kernels spell them.

    python scripts/fit_coefficients.py [--check] [OPERATOR ...]

Each fit runs the kernel's own formula in float64, starts from a rough guess, and minimises the largest relative error.
The coefficients are then rounded to float32 one at a time, and the rest fitted again to make up for each rounding.
--check exits 1 unless every kernel holds exactly the coefficients found here.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from ascend_kernels.impl import acosh_grad, asinh, atan
from ascend_kernels.impl.common.vector import DslUnit, Vec, sqrt

Array = NDArray[np.float64]
Errors = Callable[[Array], Array]
POINTS = 600


class Fit(NamedTuple):
    operator: str
    constant: str
    form: Callable[[Vec, Any], Vec]
    target: Callable[[Array], Array]
    points: Array
    guess: Sequence[float]


def up_to(limit: float, scale: float = 1.0) -> Array:
    """Points from nearly 0 to `limit`: half of a long range's lie below `scale`, and they crowd towards both ends."""
    share = np.sin(np.linspace(1e-4, np.pi / 2, POINTS)) ** 2
    return scale * np.tan(share * np.arctan(limit / scale))


def _asinh_form(x: Vec, c: Any) -> Vec:
    square = x * x * 0.25
    return asinh.near_zero_form(x, square, sqrt(square + 0.25), c)


FITS = [
    Fit("atan", "FLOAT32", atan.float32_form, np.arctan, up_to(2**26), (1, 0.2, 0.21, 0.2, 0.18, 0.19)),
    Fit("atan", "FLOAT16", atan.float16_form, np.arctan, up_to(2**15), (0.84, 100, 6.3, 0.064)),
    Fit("atan", "BFLOAT16", atan.bfloat16_form, np.arctan, up_to(2**15), (0.4, 0.36, 0.4)),
    Fit("asinh", "FLOAT32", _asinh_form, np.arcsinh, up_to(asinh.NEAR_ZERO), (0.75, -0.09, 0.63)),
    Fit("acosh_grad", "FLOAT32", acosh_grad.near_zero_form, np.sinh, up_to(acosh_grad.NEAR_ZERO), (42, 840, 2e-4)),
]


class Float64Unit(DslUnit):
    """Runs a formula on NumPy arrays, with neither rounding to float32 nor 8-bit estimates."""

    def issue(self, name: str, *operands: Any) -> Any:
        return _INSTRUCTIONS[name](*operands)

    def constant(self, value: float, dtype: str) -> Any:
        return value

    def spread(self, value: Any, like: Any) -> Any:
        return np.full_like(like, value)


_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.fmax, "min": np.fmin}
_INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    **{f"v{name}{scalar}": function for name, function in _BINARY.items() for scalar in ("", "s")},
    "vabs": np.abs,
    "vsqrt": np.sqrt,
    "vexp": np.exp,
    "vlog": np.log,
    "vrec": np.reciprocal,
    "vaxpy": lambda x, y, factor: x * factor + y,
}


def minimax(errors: Errors, start: Array) -> Array:
    """The coefficients near `start` with the least largest error: a linear program for each step."""
    c = start
    for _ in range(50):
        now = errors(c)
        worst = abs(now).max()
        slopes = [(errors(c + step) - errors(c - step)) / (2 * step.sum()) for step in np.diag(c * 1e-6)]
        basis, triangle = np.linalg.qr(np.transpose(slopes))  # the slopes themselves are nearly dependent
        level = -np.ones((len(now), 1))
        program = np.eye(len(c) + 1)[-1], np.block([[basis, level], [-basis, level]]), np.r_[-now, now] / worst
        change = basis @ optimize.linprog(*program, bounds=(None, None)).x[:-1] * worst
        for share in 0.5 ** np.arange(10):
            trial = c
            for _ in range(4):  # follow the curved valley to the errors that the program promised
                trial = trial + np.linalg.solve(triangle, basis.T @ (now + share * change - errors(trial)))
            if abs(errors(trial)).max() < worst * (1 - 1e-7):
                break
        else:
            break
        c = trial
    return c


def solve(fit: Fit) -> tuple[tuple[float, ...], float]:
    """The coefficients, each in the fewest digits that give its float32, and their largest relative error."""
    x, wanted = Vec(fit.points, unit=Float64Unit()), fit.target(fit.points)

    def errors(c: Array) -> Array:
        return fit.form(x, c.tolist()).tensor / wanted - 1

    c = optimize.least_squares(errors, fit.guess, method="lm", xtol=1e-14, ftol=1e-14, gtol=1e-14).x
    # The coefficient whose rounding hurts most goes first, while the others can still make up for it.
    harm = [abs(errors(c + step) - errors(c)).max() for step in np.diag(c * 2.0**-24)]
    order = np.argsort(harm)[::-1]
    for done, index in enumerate(order):
        free = order[done:]

        def errors_of_free(values: Array, free: Any = free) -> Array:
            trial = c.copy()
            trial[free] = values
            return errors(trial)

        c[free] = minimax(errors_of_free, c[free])
        c[index] = np.float32(c[index])
    return tuple(float(str(np.float32(value))) for value in c), abs(errors(c)).max()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="default: all that have coefficients")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    known = sorted({fit.operator for fit in FITS})
    if unknown := set(options.operators) - set(known):
        parser.error(f"{', '.join(sorted(unknown))}: only {', '.join(known)} have coefficients")
    stale = False
    for fit in FITS:
        if fit.operator in (options.operators or known):
            with np.errstate(all="ignore"):
                coefficients, error = solve(fit)
            held = getattr(importlib.import_module(f"ascend_kernels.impl.{fit.operator}"), fit.constant)
            stale |= held != coefficients
            note = "" if held == coefficients else "; the kernel holds others"
            print(f"impl/{fit.operator}.py, error {error:.2g}{note}\n{fit.constant} = {coefficients}")
    return int(options.check and stale)


if __name__ == "__main__":
    sys.exit(main())
