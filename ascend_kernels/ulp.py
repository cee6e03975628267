"""The error of a result against a float64 reference, in units in the last place (ULP) of the result's dtype."""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_EXPONENT_BITS = np.int64(0x7FF << 52)


@functools.cache
def is_float(dtype: Any) -> bool:
    return "float" in np.dtype(dtype).name


def spacing(values: ArrayLike, dtype: DTypeLike) -> NDArray[np.float64]:
    """One ULP of `dtype` at each value: constant across the subnormals, and from the largest binade upwards."""
    info = ml_dtypes.finfo(dtype)
    values = np.asarray(values, np.float64)
    binade = np.asarray(values.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    np.clip(binade, float(info.tiny), 2.0 ** (info.maxexp - 1), out=binade)
    binade *= float(info.eps)
    return binade


def ulp_error(got: ArrayLike, want: ArrayLike, *, saturate: bool = False, unit: Any = None) -> NDArray[np.float64]:
    """The error of each element, never NaN. A correctly rounded result has at most 0.5; a plainly wrong one has inf.

    - Integer and bool results are exact: 0 or inf.
    - NaN matches NaN alone. An infinite reference needs that infinity. The sign of a zero is not judged.
    - An infinite result for a finite reference counts as the number after the largest, or as exact if the reference
      is past that: overflow is judged like any other rounding.
    - With `saturate`, a reference beyond the range is the largest finite number, and a NaN reference allows anything.

    `unit` is the size of one ULP for each element, where that is not `spacing(want)`.
    """
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        raise ValueError(f"the result has shape {got.shape}, but the reference has {want.shape}")
    if not is_float(got.dtype):
        return np.where(got == want, 0.0, np.inf)
    info, shape = ml_dtypes.finfo(got.dtype), got.shape
    with np.errstate(all="ignore"):
        wide, want = got.astype(np.float64).ravel(), want.astype(np.float64, copy=False).ravel()
        if saturate:
            want = np.clip(want, float(info.min), float(info.max))
        unit = spacing(want, got.dtype) if unit is None else np.broadcast_to(unit, shape).ravel()
        error = wide - want
        np.abs(error, out=error)
        error /= unit
        if error.size and not np.isfinite(error.max()):
            odd = ~np.isfinite(error)
            error[odd] = _error_of_non_finite(wide[odd], want[odd], unit[odd], 2.0**info.maxexp, saturate)
    return error.reshape(shape)


def _error_of_non_finite(got: Any, want: Any, unit: Any, limit: float, saturate: bool) -> Any:
    error = np.where((got == want) | np.isnan(want) & (saturate or np.isnan(got)), 0.0, np.inf)
    overflowed = np.isinf(got) & np.isfinite(want) & (got * want > 0) & (not saturate)
    error[overflowed] = np.maximum(limit - abs(want[overflowed]), 0) / unit[overflowed]
    return error
