"""DataFormatDimMap."""

from __future__ import annotations

from .common.call import Call
from .common.cann import dsl
from .common.declaration import Attr, Operator, Port, offered
from .common.entry import entry
from .common.integers import with_int64
from .common.vector import Vec, axpy, clamp, maximum


def data_format_dim_map_compute(x: Vec, *, src_format: str, dst_format: str) -> Vec:
    """y = dst_format.index(src_format[x mod n]), for formats of n letters and x in [-n, n)"""
    table = [dst_format.index(letter) for letter in src_format]
    slopes = [after - before for before, after in zip(table, table[1:])]
    # float16 is exact here, and the fastest. Not every SoC converts int64.
    axis = x.astype("float16") if x.dtype == "int32" else x
    axis = axpy(-len(table), clamp(axis, -1, 0), axis)
    # The table is a broken line: its first slope, and one hinge for each change of slope.
    y, offset = axis * slopes[0], table[0]
    for corner in range(1, len(slopes)):
        bend = slopes[corner] - slopes[corner - 1]
        if bend:  # CANN's simplifier would leave a vaxpy by 0 with a single operand
            y, offset = axpy(bend, maximum(axis, corner), y), offset - bend * corner
    y = y + offset
    return y.holding(dsl.round(y.tensor)) if x.dtype == "int32" else y


def _check(call: Call) -> None:
    source, target = call.attrs["src_format"], call.attrs["dst_format"]
    if len(source) not in (4, 5) or len(set(source)) != len(source) or sorted(source) != sorted(target):
        raise ValueError(
            f"src_format and dst_format must order the same 4 or 5 distinct letters, but are {source!r} and {target!r}"
        )


DATA_FORMAT_DIM_MAP = Operator(
    "DataFormatDimMap",
    "data_format_dim_map",
    (Port("x", typical=(-4, 3)),),
    (Port("y"),),
    with_int64(offered("int32", ascend310=True)),
    data_format_dim_map_compute,
    attrs=(
        Attr("src_format", str, "NHWC", samples=("HWNC", "NDHWC")),
        Attr("dst_format", str, "NCHW", samples=("CWHN", "NCDHW")),
    ),
    check=_check,
)
data_format_dim_map = entry(DATA_FORMAT_DIM_MAP)
