"""Each operator as NumPy, SciPy, TensorFlow and PyTorch offer it, on inputs that are already in their own form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import torch
from scipy import special

from ascend_kernels.impl.common.declaration import Operator

Timed = Callable[[], Any]
aten, raw = torch.ops.aten, tf.raw_ops


def _numpy_adam(var: Any, m: Any, v: Any, b1p: float, b2p: float, lr: float, b1: float, b2: float, *rest: Any) -> None:
    epsilon, g = rest
    m += (1 - b1) * (g - m)
    v += (1 - b2) * (g * g - v)
    var -= lr * (1 - b2p) ** 0.5 / (1 - b1p) * m / (np.sqrt(v) + epsilon)


def _lars(w: Any, g: Any, w_square: Any, g_square: Any, decay: float, _: float) -> Any:
    ratio = float(0.001 * w_square**0.5 / (g_square**0.5 + decay * w_square**0.5 + 1e-5))
    return torch.add(g, w, alpha=decay).mul_(ratio) if isinstance(w, torch.Tensor) else ratio * (g + decay * w)


def _torch_adam(var: Any, m: Any, v: Any, *rest: Any) -> None:
    peak = [rest[0]] if len(rest) == 8 else []
    lr, beta1, beta2, eps, g = rest[-5:]
    flags = {"weight_decay": 0.0, "amsgrad": bool(peak), "maximize": False}
    torch._fused_adam_([var], [g], [m], [v], peak, _STEP, lr=lr, beta1=beta1, beta2=beta2, eps=eps, **flags)


def _torch_momentum(var: Any, accum: Any, lr: float, g: Any, momentum: float) -> None:
    flags = {"weight_decay": 0.0, "dampening": 0.0, "nesterov": False, "maximize": False, "is_first_step": False}
    torch._fused_sgd_([var], [g], [accum], lr=lr, momentum=momentum, **flags)


def _torch_adagrad(var: Any, accum: Any, lr: float, g: Any) -> None:
    torch._fused_adagrad_([var], [g], [accum], _STEP, lr=lr, lr_decay=0.0, weight_decay=0.0, eps=0.0, maximize=False)


def _torch_rnn(x: Any, _: Any, __: Any, h: Any, w_xh: Any, bias_h: Any, w_hh: Any, w_ho: Any, bias_o: Any) -> Any:
    return torch.addmm(bias_o, torch.rnn_tanh_cell(x, h, w_xh, w_hh, bias_h, None), w_ho.T).tanh_()


_STEP = [torch.tensor(10.0)]
_DIM_MAP = np.array([0, 2, 3, 1], np.int32)
#: NumPy and PyTorch spell these alike.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "asin_grad": lambda xp, y, dy: dy / xp.sqrt(1 - y * y),
    "acos_grad": lambda xp, y, dy: -dy / xp.sqrt(1 - y * y),
    "atan_grad": lambda xp, y, dy: dy / (1 + y * y),
    "asinh_grad": lambda xp, y, dy: dy / xp.cosh(y),
    "acosh_grad": lambda xp, y, dy: dy / xp.sinh(y),
    "atan": lambda xp, x: xp.arctan(x),
    "asinh": lambda xp, x: xp.arcsinh(x),
    "acosh": lambda xp, x: xp.arccosh(x),
    "atanh": lambda xp, x: xp.arctanh(x),
    "atan2": lambda xp, y, x: xp.arctan2(y, x),
    "assign_sub": lambda xp, var, value: xp.subtract(var, value, out=var),
    "add_n": lambda xp, x: sum(x[1:], x[0]),
    "accumulate_nv2": lambda xp, x: sum(x[1:], x[0]),
    "approximate_equal": lambda xp, a, b: xp.abs(a - b) <= 1e-5,
    "lars_v2_update": lambda xp, *inputs: _lars(*inputs),
    "lars_v2": lambda xp, w, g, *rest: _lars(w, g, w.ravel() @ w.ravel(), g.ravel() @ g.ravel(), *rest),
}
_NUMPY: dict[str, Callable[..., Any]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "relu": lambda x: np.maximum(x, 0),
    "relu_v2": lambda x: (np.maximum(x, 0), np.packbits(x > 0, axis=-1, bitorder="little")),
    "data_format_dim_map": lambda x: _DIM_MAP[x],
    "apply_adam": _numpy_adam,
    "apply_gradient_descent": lambda var, alpha, delta: np.subtract(var, alpha * delta, out=var),
    "sgd_dense": lambda param, lr, g: param - lr * g,
}
_SCIPY: dict[str, Callable[..., Any]] = {"bessel_i0e": special.i0e, "bessel_i1e": special.i1e}
_TORCH: dict[str, Callable[..., Any]] = {
    "rsqrt": torch.rsqrt,
    "relu": torch.relu,
    "relu_v2": lambda x: (torch.relu(x), np.packbits((x > 0).numpy(), axis=-1, bitorder="little")),
    "bessel_i0e": torch.special.i0e,
    "bessel_i1e": torch.special.i1e,
    "elu_grad": lambda grads, activations: aten.elu_backward(grads, 1, 1, 1, True, activations),
    "fake_quant_with_min_max_args": lambda x: torch.fake_quantize_per_tensor_affine(x, 12 / 255, 128, 0, 255),
    "fake_quant_with_min_max_vars": lambda x, a, b: torch.fake_quantize_per_tensor_affine(
        x, (b - a) / 255, 128, 0, 255
    ),
    "apply_adam": _torch_adam,
    "apply_adam_with_amsgrad": _torch_adam,
    "apply_adagrad": _torch_adagrad,
    "apply_momentum": _torch_momentum,
    "apply_gradient_descent": lambda var, alpha, delta: var.sub_(delta, alpha=alpha),
    "fused_mul_apply_momentum": lambda var, accum, lr, g, momentum, k: _torch_momentum(var, accum, lr, g * k, momentum),
    "sgd": lambda var, g, lr, accum, momentum, _: _torch_momentum(var, accum, lr, g, momentum),
    "sgd_dense": lambda param, lr, g: torch.sub(param, g, alpha=lr),
    "sgd_dense_param_sparse_grad": lambda param, lr, values, rows: param.index_add_(0, rows, values, alpha=-lr),
    "basic_rnn_cell": _torch_rnn,
}


def _tf_fused_momentum(var: Any, accum: Any, lr: Any, x1: Any, momentum: Any, x2: Any, copy: Any = None) -> None:
    lr, grad, momentum = (
        tf.cast(value, tf.float32) if copy is not None else value for value in (lr, x1 * x2, momentum)
    )
    raw.ResourceApplyMomentum(var=var, accum=accum, lr=lr, grad=grad, momentum=momentum)
    if copy is not None:
        raw.AssignVariableOp(resource=copy, value=tf.cast(raw.ReadVariableOp(resource=var, dtype=tf.float32), tf.half))


_TENSORFLOW: dict[str, Callable[..., Any]] = {
    "assign_sub": lambda var, value: raw.AssignSubVariableOp(resource=var, value=value),
    "accumulate_nv2": lambda x: raw.AddN(inputs=x),
    "fused_mul_apply_momentum": _tf_fused_momentum,
    "fused_mul_apply_momentum_extern": _tf_fused_momentum,
    "sgd_dense_param_sparse_grad": lambda param, lr, values, rows: raw.ResourceScatterSub(
        resource=param, indices=rows, updates=values * lr
    ),
}


def contenders(operator: Operator, inputs: list[Any], attributes: dict[str, Any]) -> dict[str, Timed]:
    """By library, a function that does the operator's work on its own copy of the inputs."""
    name, ge_type, in_place = operator.entry.removesuffix("_d"), operator.type, [p.in_place for p in operator.inputs]
    ge_type = ge_type[:-1] if name != operator.entry else ge_type
    if ge_type in ("ApplyRMSProp", "ApplyAdamWithAmsgrad"):  # their D twins hold three scalars as attributes
        inputs = [*inputs[:-1], *attributes.values(), inputs[-1]]
    if ge_type == "ApplyMomentumCCE":
        name, ge_type = "apply_momentum", "ApplyMomentum"
    if ge_type == "AmsGradUpdater":  # the same traffic: its update stands in for var
        name, ge_type, (g, v, m, h, *scalars) = "apply_adam_with_amsgrad", "ApplyAdamWithAmsgrad", inputs
        inputs, in_place = [g, m, v, h, 0.5, 0.5, *scalars, g], [True] * 4
    in_place += [False] * len(inputs)
    found: dict[str, Timed] = {}

    def enter(library: str, function: Callable[..., Any] | None, convert: Callable[[Any, bool], Any]) -> None:
        if function:
            own = [
                [convert(item, False) for item in value] if isinstance(value, list) else convert(value, state)
                for value, state in zip(inputs, in_place, strict=False)
            ]
            found[library] = lambda: function(*own)

    def to_numpy(value: Any, state: bool) -> Any:
        return value.copy() if state else value

    def to_torch(value: Any, state: bool) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        tensor = torch.from_numpy(value).clone()
        return tensor.float() if name == "basic_rnn_cell" else tensor  # its float32 matmul is the faster one

    variables, dtype = (
        [],
        next(value.dtype for value in reversed(_flat(inputs)) if _is_float(value) or name[:4] == "data"),
    )
    dtype = inputs[3].dtype if name.endswith("extern") else dtype

    def to_tensorflow(value: Any, state: bool) -> Any:
        if state:
            variables.append(tf.Variable(value))
            return variables[-1].handle
        return tf.constant(value, dtype if isinstance(value, float) else tf.int64 if isinstance(value, int) else None)

    formula = _FORMULAS.get(name)
    enter("NumPy", (lambda *a: formula(np, *a)) if formula else _NUMPY.get(name), to_numpy)
    enter("SciPy", _SCIPY.get(name), to_numpy)
    enter("PyTorch", (lambda *a: formula(torch, *a)) if formula else _TORCH.get(name), to_torch)
    enter("TensorFlow", _TENSORFLOW.get(name) or _raw_op(ge_type, variables), to_tensorflow)
    return found


def _flat(inputs: list[Any]) -> list[Any]:
    return [item for value in inputs for item in (value if isinstance(value, list) else [value])]


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _raw_op(ge_type: str, keep_alive: list[Any]) -> Callable[..., Any] | None:
    """TensorFlow's op of the same name, called by position."""
    op = getattr(raw, f"Resource{ge_type}", None) or getattr(raw, ge_type, None)
    if op is None:
        return None
    names = list(op.__signature__.parameters)
    return lambda *inputs, _=keep_alive: op(**dict(zip(names, inputs, strict=False)))
