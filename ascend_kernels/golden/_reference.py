"""What the goldens share: widening their arguments to float64, and returning what `ops` returns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Golden:
    """A reference that takes the arguments of its `ops` function, modifies none, and returns floats as float64."""

    def __init__(self, formula: Callable[..., Any], outputs: int | None) -> None:
        functools.update_wrapper(self, formula)
        self._formula, self._outputs = formula, outputs

    def results(self, *inputs: Any, **attributes: Any) -> tuple[Array, ...]:
        """The outputs, followed by the new value of each in-place input that is not an output."""
        with np.errstate(all="ignore"):
            results = self._formula(*inputs, **attributes)
        return tuple(map(_array, results if isinstance(results, tuple) else (results,)))

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        outputs = self.results(*inputs, **attributes)[: self._outputs]
        return outputs[0] if len(outputs) == 1 else outputs


def golden(outputs: int | None = None) -> Callable[[Callable[..., Any]], Golden]:
    """Declare a golden. `outputs` counts the leading results that `ops` returns, where that is not all of them."""
    return lambda formula: Golden(formula, outputs)


def _array(value: Any, dtype: Any = None) -> Any:
    """An array; or one of `verify`'s, which follows the formula to bound its rounding errors."""
    return value if hasattr(value, "radius") else np.asarray(value, dtype)


def wide(*arrays: Any) -> list[Array]:
    return [_array(array).astype(np.float64) for array in arrays]


def scalars(dtype: Any, *values: Any) -> list[Array]:
    """Scalar inputs at rank 0 in float64. A Python number is first rounded to `dtype`, as a kernel receives it."""
    return wide(*(_array(value, dtype if isinstance(value, int | float) else None).reshape(()) for value in values))
