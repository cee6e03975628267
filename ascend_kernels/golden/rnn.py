"""The recurrent cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._reference import Array, golden, wide


def _as_float16(values: Array) -> Array:
    return wide(values)[0].astype(np.float16).astype(np.float64)


@golden()
def basic_rnn_cell(
    x: Array,
    cont: Any,
    w_xh_x_static: Any,
    h_0: Any,
    w_xh: Array,
    bias_h: Array,
    w_hh: Any,
    w_ho: Array,
    bias_o: Array,
    *,
    expose_hidden: bool = False,
    num_output: int = 0,
) -> tuple[Array, Array]:
    x, w_xh, bias_h, w_ho, bias_o = wide(x, w_xh, bias_h, w_ho, bias_o)
    p = x @ w_xh.T + bias_h
    if expose_hidden:
        cont, w_hh = wide(cont, w_hh)
        p += cont[:, None] * (_as_float16(h_0) @ w_hh.T)
    if w_xh_x_static is not None:
        p += wide(w_xh_x_static)[0]
    h_t = np.tanh(p)
    return np.tanh(_as_float16(h_t) @ w_ho.T + bias_o), h_t
