"""Compares an author's kernel with the author's reference."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import ml_dtypes
import numpy as np

from ..ulp import is_float, ulp_error
from .arguments import Spec, each_spec

if TYPE_CHECKING:
    from ..testing import Kernel

DEFAULT_RANGE = (-8.0, 8.0)
#: A small kernel runs again on fresh inputs until this many elements have been tried, or this many runs.
_SAMPLES, _MOST_RUNS = 2**16, 256
#: Half of the floats are scaled toward 0 by up to this many powers of two, as errors gather near 0.
_BINADES = 12


class Accuracy(NamedTuple):
    """The worst error, in ULP of the output's dtype."""

    ulp: float
    #: Each input's element at that place; None for an input that does not broadcast to the output.
    inputs: list[Any]
    got: Any
    want: Any
    output: int
    position: tuple[int, ...]
    samples: int = 0
    #: Those left out because the reference is NaN there.
    outside_domain: int = 0

    def __str__(self) -> str:
        inputs = ", ".join("..." if value is None else f"{value:.9g}" for value in self.inputs)
        place = f"output {self.output}, index {list(self.position)}"
        return f"{self.ulp:.6g} ULP at input ({inputs}): got {self.got:.9g}, want {self.want:.9g} ({place})"


def checked_inputs(inputs: Sequence[Any], specs: Sequence[Spec]) -> list[Any]:
    """Fresh arrays. Python numbers take the input's dtype; an array must have it, as a cast would hide an error."""
    flat = [item for given in inputs for item in (given if _is_array_list(given) else [given])]
    if len(flat) != len(specs):
        raise TypeError(f"the kernel takes {len(specs)} inputs, but got {len(flat)}")
    arrays = []
    for given, spec in zip(flat, specs, strict=True):
        if isinstance(given, np.ndarray) and not spec.holds(given.dtype.name, spec.size):
            raise TypeError(f"the kernel takes {spec}, but got an array of {given.dtype}")
        array = np.array(given, spec.dtype, order="C")
        if array.shape != spec.shape and not array.size == spec.size == 1:
            raise ValueError(f"the kernel takes {spec}, but got the shape {array.shape}")
        arrays.append(array.reshape(spec.shape))
    return arrays


def _is_array_list(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and all(isinstance(item, np.ndarray) for item in given)


def compare(
    kernel: Kernel, golden: Callable[..., Any], inputs: Sequence[Any], within: tuple[float, float] | None
) -> Accuracy:
    if inputs and within:
        raise ValueError("give inputs or a range to draw them from, not both")
    worst, samples, outside = None, 0, 0
    for arrays in (
        [checked_inputs(inputs, kernel.inputs)] if inputs else _random_inputs(kernel, within or DEFAULT_RANGE)
    ):
        results = kernel.run(*arrays)
        results = results if isinstance(results, tuple) else (results,)
        for number, (got, want) in enumerate(zip(results, _reference(kernel, golden, arrays), strict=True)):
            error = np.where(np.isnan(want), -1.0, ulp_error(got, want, saturate=kernel.soc.saturates))
            samples, outside = samples + error.size, outside + int(np.count_nonzero(error < 0))
            if error.size and error.max() > (worst.ulp if worst else -1):
                at = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
                values = [_element(array, error.shape, at) for array in arrays]
                worst = Accuracy(float(error[at]), values, _number(got[at]), _number(want[at]), number, at)
    if worst is None:
        raise ValueError("nothing to compare: the outputs are empty, or the golden is NaN on every input of this range")
    return worst._replace(samples=samples, outside_domain=outside)


def _number(value: Any) -> float | int:
    return float(value) if is_float(value.dtype) else int(value)


def _element(array: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Any:
    fits = array.ndim <= len(shape) and all(a in (1, b) for a, b in zip(array.shape[::-1], shape[::-1], strict=False))
    return _number(np.broadcast_to(array, shape)[index]) if fits else None


def _random_inputs(kernel: Kernel, within: tuple[float, float]) -> Iterator[list[Any]]:
    low, high = within
    if not (math.isfinite(high - low) and low <= high):
        raise ValueError(f"a range must be two finite numbers, the lower first, not {low:g},{high:g}")
    random = np.random.default_rng(0)
    size = max(1, *(spec.size for spec in kernel.inputs + kernel.outputs))
    for _ in range(min(_MOST_RUNS, -(-_SAMPLES // size))):
        yield [_draw(random, spec, low, high) for spec in kernel.inputs]


def _draw(random: np.random.Generator, spec: Spec, low: float, high: float) -> Any:
    if spec.dtype == "bool":
        return np.asarray(random.random(spec.shape) < 0.5)
    limits: Any = (ml_dtypes.finfo if is_float(spec.dtype) else np.iinfo)(spec.dtype)
    low, high = max(low, float(limits.min)), min(high, float(limits.max))
    if low > high or (not is_float(spec.dtype) and math.ceil(low) > high):
        raise ValueError(f"the range holds no value of {spec.dtype}")
    if not is_float(spec.dtype):
        return random.integers(math.ceil(low), min(math.floor(high), limits.max), spec.shape, spec.dtype, endpoint=True)
    values = random.uniform(low, high, spec.shape)
    smaller = values * 2.0 ** np.minimum(0, random.uniform(-_BINADES, _BINADES, spec.shape))
    return np.where((low <= smaller) & (smaller <= high), smaller, values).astype(spec.dtype)


def _reference(kernel: Kernel, golden: Callable[..., Any], arrays: Sequence[Any]) -> list[Any]:
    wide = [array.astype(np.float64 if is_float(array.dtype) else array.dtype) for array in arrays]
    args, attrs = _golden_arguments(kernel, golden, wide)
    try:
        with np.errstate(all="ignore"):
            returned = golden(*args, **attrs)
    except Exception as error:
        raise ValueError(f"the golden raised {type(error).__name__}: {error}") from error
    several = isinstance(returned, tuple) or (isinstance(returned, list) and len(kernel.outputs) > 1)
    wanted = [np.asarray(value) for value in (returned if several else [returned])]
    if len(wanted) != len(kernel.outputs):
        raise ValueError(f"the golden returns {len(wanted)} results, but the kernel has {len(kernel.outputs)} outputs")
    for want, spec in zip(wanted, kernel.outputs, strict=True):
        # A flat array is as good as any; two of several dimensions must agree, or elements would be mispaired.
        shapes = [tuple(size for size in shape if size != 1) for shape in (want.shape, spec.shape)]
        fits = want.size == spec.size and (shapes[0] == shapes[1] or min(map(len, shapes)) < 2)
        if not fits or not (is_float(want.dtype) or want.dtype.kind in "biu"):
            raise ValueError(f"the golden returns {want.dtype} of shape {want.shape} for the output {spec}")
    return [want.reshape(spec.shape) for want, spec in zip(wanted, kernel.outputs, strict=True)]


def _golden_arguments(
    kernel: Kernel, golden: Callable[..., Any], arrays: list[Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The inputs, grouped as the entry function takes them; then the attributes that the golden has parameters for."""
    args: list[Any] = []
    literals, remaining = {}, iter(arrays)
    for name, value in kernel.arguments.items():
        specs = list(each_spec([value]))
        if taken := list(itertools.islice(remaining, len(specs))):
            args += [taken] if isinstance(value, list) else taken
        elif not specs and name != "kernel_name":
            literals[name] = value
    attrs = {}
    parameters = inspect.signature(golden).parameters.values() if inspect.isfunction(golden) else ()
    for parameter in list(parameters)[len(args) :]:
        if parameter.name in literals:
            attrs[parameter.name] = literals.pop(parameter.name)
        elif literals and parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            attrs[parameter.name] = literals.pop(next(iter(literals)))
    return args, attrs
