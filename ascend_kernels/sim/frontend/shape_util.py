"""`tbe.common.utils.shape_util`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..session import Refusal
from .classify import variable_shape
from .expr import Expr, binary, plain, same

__all__ = ["broadcast_shapes", "shape_to_list", "unify_broadcast_shapes", "variable_shape"]


def shape_to_list(shape: Sequence[Any]) -> list[Any]:
    return list(map(plain, shape))


def unify_broadcast_shapes(shapes: Sequence[Sequence[Any]], op_name: str = "") -> tuple[list[Any], ...]:
    """Each shape at the common rank, then the shape that they broadcast to."""
    rank = max(map(len, shapes))
    aligned = [[1] * (rank - len(shape)) + shape_to_list(shape) for shape in shapes]
    full = []
    for axis in zip(*aligned, strict=True):
        known = {dim for dim in axis if not isinstance(dim, Expr)} - {1}
        if len(known) > 1:
            raise Refusal(f"the shapes {' and '.join(map(str, aligned))} do not broadcast")
        unknown = [dim for dim in axis if isinstance(dim, Expr)] or [1]
        full.append(known.pop() if known else functools.reduce(_larger, unknown))
    return (*aligned, full)


def _larger(a: Any, b: Any) -> Any:
    return a if same(a, b) else binary("max", a, b)


def broadcast_shapes(
    shape1: Any, shape2: Any, op_name: str = "", param_name_input1: str = "", param_name_input2: str = ""
) -> tuple[list[Any], ...]:
    return unify_broadcast_shapes([shape1, shape2])
