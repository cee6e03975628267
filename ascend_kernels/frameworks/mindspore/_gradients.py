"""The gradient of each operator, named like it.

A rule takes the inputs, the output, the output's gradient and the attributes, and returns a gradient for each input;
None stands for zero. 16-bit floats are widened, as in the kernels. MindSpore compiles these functions.
"""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import mindspore as ms
from mindspore import ops

from ...impl.common.declaration import Operator

#: The functions, which are defined later: they need these rules.
kernels: Any = sys.modules[__package__]
Tensor: TypeAlias = Any
Tensors: TypeAlias = Any


def rule_for(operator: Operator) -> Any:
    is_constant = operator.outputs[0].in_place or operator.entry in ("approximate_equal", "data_format_dim_map")
    return _constant if is_constant else globals()[operator.entry]


def _constant(inputs: Tensors, *_: Any) -> Tensors:
    return (None,) * len(inputs)


def _wide(tensors: Tensors) -> Tensors:
    wide: Tensors = ()
    for tensor in tensors:
        wide += (None if tensor is None else tensor.float(),)
    return wide


def _fitted(gradients: Tensors, inputs: Tensors) -> Tensors:
    """Each gradient in its input's dtype, and summed over the axes along which that input was broadcast."""
    fitted: Tensors = ()
    for number, gradient in enumerate(gradients):
        like = inputs[number]
        fitted += (None if gradient is None or like is None else _summed(gradient, like).astype(like.dtype),)
    return fitted


def _summed(gradient: Tensor, like: Tensor) -> Tensor:
    for _ in range(gradient.ndim - like.ndim):
        gradient = gradient.sum(0)
    for axis in range(gradient.ndim):
        if like.shape[axis] == 1:
            gradient = gradient.sum(axis, keepdims=True)
    return gradient.reshape(like.shape)


def _over(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, or 0 where the denominator is 0: the subgradient of a norm or a root there."""
    is_zero = denominator == 0
    return numerator * (~is_zero).float() / (denominator + is_zero.float())


def atan(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    return (kernels.atan_grad(inputs[0], dy),)


def asinh(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    return (kernels.asinh_grad(y, dy),)


def acosh(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    return (kernels.acosh_grad(y, dy),)


def atanh(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    x = inputs[0].float()
    return _fitted((dy.float() / ((1 - x) * (1 + x)),), inputs)


def rsqrt(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    x = inputs[0].float()
    return _fitted((-0.5 * dy.float() * kernels.rsqrt(x) / x,), inputs)


def atan2(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    x1, x2 = _wide(inputs)
    size = ops.maximum(x1.abs(), x2.abs())  # the squares themselves would overflow or vanish
    x1, x2 = _over(x1, size), _over(x2, size)
    scale = _over(dy.float(), size * (x1 * x1 + x2 * x2))
    return _fitted((scale * x2, -scale * x1), inputs)


# Far out the closed forms cancel. These are the derivatives of the asymptotic series, as polynomials in 1/|x|.
_FAR = 12.0
_I0E_SLOPE = (-0.19947114, -0.07480168, -0.07012657, -0.10226792, -0.20133996, -0.49831641, -1.4845677, -5.1694766)
_I1E_SLOPE = (-0.19947114, 0.22440503, 0.11687762, 0.14317509, 0.25886567, 0.60905339, 1.754489, 5.9647807)


def _bessel_slope(size: Tensor, near: Tensor, series: tuple[float, ...]) -> Tensor:
    inverse = 1 / ops.maximum(size, _FAR)
    far = ops.zeros_like(size)
    for coefficient in series[::-1]:
        far = (far + coefficient) * inverse
    return ops.where(size < _FAR, near, far * inverse.sqrt())


def bessel_i0e(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    x = inputs[0].float()
    size = x.abs()
    slope = _bessel_slope(size, kernels.bessel_i1e(size) - kernels.bessel_i0e(size), _I0E_SLOPE)
    return _fitted((dy.float() * x.sign() * slope,), inputs)


def bessel_i1e(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    size = ops.maximum(inputs[0].float().abs(), 1e-12)  # i1e(x)/x is 1/2 at 0
    near = kernels.bessel_i0e(size) - kernels.bessel_i1e(size) * (1 + 1 / size)
    return _fitted((dy.float() * _bessel_slope(size, near, _I1E_SLOPE),), inputs)


def relu(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    return (ops.where(y.float() > 0, dy.float(), 0.0).astype(dy.dtype),)


def relu_v2(inputs: Tensors, out: Tensors, dout: Tensors) -> Tensors:
    return relu(inputs, out[0], dout[0])


def add_n(inputs: Tensors, y: Tensor, dy: Tensor, *_: Any) -> Tensors:
    return (dy,) * len(inputs)


accumulate_nv2 = add_n


def _of_scaling(kernel: Any, inputs: Tensors, dz: Tensor, log_slope: Tensor) -> Tensors:
    """Of z = f(y) * dy, from f'(y) / f(y)."""
    y, dy = _wide(inputs)
    scaled = kernel(y, dz.float())
    return _fitted((scaled * log_slope * dy, scaled), inputs)


def asin_grad(inputs: Tensors, z: Tensor, dz: Tensor) -> Tensors:
    y = inputs[0].float()
    return _of_scaling(kernels.asin_grad, inputs, dz, y / ((1 - y) * (1 + y)))


def acos_grad(inputs: Tensors, z: Tensor, dz: Tensor) -> Tensors:
    y = inputs[0].float()
    return _of_scaling(kernels.acos_grad, inputs, dz, y / ((1 - y) * (1 + y)))


def atan_grad(inputs: Tensors, z: Tensor, dz: Tensor) -> Tensors:
    y = inputs[0].float()
    return _of_scaling(kernels.atan_grad, inputs, dz, -2 * kernels.atan_grad(y, y))


def asinh_grad(inputs: Tensors, z: Tensor, dz: Tensor) -> Tensors:
    return _of_scaling(kernels.asinh_grad, inputs, dz, -ops.tanh(inputs[0].float()))


def acosh_grad(inputs: Tensors, z: Tensor, dz: Tensor) -> Tensors:
    return _of_scaling(kernels.acosh_grad, inputs, dz, -1 / ops.tanh(inputs[0].float()))


def elu_grad(inputs: Tensors, y: Tensor, dy: Tensor) -> Tensors:
    grads, activations = _wide(inputs)
    return _fitted((kernels.elu_grad(dy, inputs[1]), ops.where(activations < 0, grads * dy.float(), 0.0)), inputs)


def fake_quant_with_min_max_args(
    inputs: Tensors, y: Tensor, dy: Tensor, low: float, high: float, bits: int, narrow: bool
) -> Tensors:
    gradient = kernels.fake_quant_with_min_max_args_gradient
    return (gradient(dy, inputs[-1], min=low, max=high, num_bits=bits, narrow_range=narrow),)


def fake_quant_with_min_max_args_gradient(inputs: Tensors, y: Tensor, dy: Tensor, *attrs: Any) -> Tensors:
    return fake_quant_with_min_max_args(inputs, y, dy, *attrs)[0], None


def fake_quant_with_min_max_vars(inputs: Tensors, y: Tensor, dy: Tensor, bits: int, narrow: bool) -> Tensors:
    gradient = kernels.fake_quant_with_min_max_vars_gradient
    dx, dlow, dhigh = gradient(dy, inputs[0], inputs[1], inputs[2], num_bits=bits, narrow_range=narrow)
    return dx, dlow.reshape(inputs[1].shape), dhigh.reshape(inputs[2].shape)


def fake_quant_with_min_max_vars_per_channel(inputs: Tensors, y: Any, dy: Tensor, bits: int, narrow: bool) -> Tensors:
    gradient = kernels.fake_quant_with_min_max_vars_per_channel_gradient
    return gradient(dy, inputs[0], inputs[1], inputs[2], num_bits=bits, narrow_range=narrow)


def _of_routing(kernel: Any, inputs: Tensors, dout: Tensors, bits: int, narrow: bool) -> Tensors:
    """Each gradient went to x, min or max. The nudged range holds 0, so the sign of x tells which end took it."""
    _, x, low, high = inputs
    inside = kernel(ops.ones_like(x), x, low, high, num_bits=bits, narrow_range=narrow)[0]
    outside = (x < 0).float() * dout[1] + (x > 0).float() * dout[2]
    return ops.where(inside > 0, dout[0], outside.reshape(x.shape)), None, None, None


def fake_quant_with_min_max_vars_gradient(inputs: Tensors, out: Tensors, dout: Tensors, *attrs: Any) -> Tensors:
    return _of_routing(kernels.fake_quant_with_min_max_vars_gradient, inputs, dout, *attrs)


def fake_quant_with_min_max_vars_per_channel_gradient(inputs: Tensors, out: Any, dout: Any, *attrs: Any) -> Tensors:
    return _of_routing(kernels.fake_quant_with_min_max_vars_per_channel_gradient, inputs, dout, *attrs)


def sgd_dense(inputs: Tensors, out: Tensor, dout: Tensor) -> Tensors:
    _, rate, grad = _wide(inputs)
    return _fitted((dout, -dout.float() * grad, -dout.float() * rate), inputs)


def sgd_dense_master(inputs: Tensors, out: Tensors, dout: Tensors) -> Tensors:
    _, rate, grad, _ = _wide(inputs)
    both = dout[0].float() + dout[1]
    return _fitted((None, -both * grad, -both * rate, both), inputs)


def ams_grad_updater(inputs: Tensors, out: Tensors, dout: Tensors, iteration: int) -> Tensors:
    g, v, m, h, lr, beta1, beta2, epsilon = _wide(inputs)
    dupdate, dv, dm, dh = _wide(dout)
    t = float(iteration + 1)
    bias1, bias2 = 1 - beta1**t, 1 - beta2**t
    correction = _over(bias2.sqrt(), bias1)
    usable = ((lr * correction).abs() > 0).float()  # else the rate is epsilon
    rate = usable * lr * correction + (1 - usable) * epsilon
    new_m, new_v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    root = ops.maximum(h, new_v).sqrt()
    scaled = dupdate / (root + epsilon)
    drate, droot = scaled * new_m, -scaled * rate * new_m / (root + epsilon)
    dh = dh + _over(droot, 2 * root)
    rose = (new_v > h).float()
    dv, dm, dlog_rate = dv + rose * dh, dm + scaled * rate, usable * drate * rate
    dbeta1 = dm * (m - g) + dlog_rate * _over(t * beta1 ** (t - 1), bias1)
    dbeta2 = dv * (v - g * g) - dlog_rate * _over(t * beta2 ** (t - 1), 2 * bias2)
    dg = dm * (1 - beta1) + dv * (1 - beta2) * 2 * g
    dlr, depsilon = usable * drate * correction, droot + (1 - usable) * drate
    return _fitted((dg, dv * beta2, dm * beta1, (1 - rose) * dh, dlr, dbeta1, dbeta2, depsilon), inputs)


def lars_v2_update(inputs: Tensors, out: Tensor, dout: Tensor, eta: float, epsilon: float, clip: bool) -> Tensors:
    w, g, w_sum, g_sum, decay, rate = inputs
    w_norm, g_norm = w_sum.sqrt(), g_sum.sqrt()
    denominator = g_norm + decay * w_norm + epsilon
    ratio = eta * w_norm / denominator
    dratio, coefficient, drate = (dout * (g + decay * w)).sum(), ratio, None
    if clip:
        coefficient = (ratio / rate).clamp(0.0, 1.0)
        dratio = dratio * (coefficient == ratio / rate).float() / rate
        drate = -dratio * coefficient
    ddenominator = -dratio * ratio / denominator
    dw_sum = _over(dratio * eta / denominator + ddenominator * decay, 2 * w_norm)
    dg = dout * coefficient
    ddecay = (dg * w).sum() + ddenominator * w_norm
    return _fitted((dg * decay, dg, dw_sum, _over(ddenominator, 2 * g_norm), ddecay, drate), inputs)


def lars_v2(inputs: Tensors, out: Tensor, dout: Tensor, *attrs: Any) -> Tensors:
    w, g, decay, rate = inputs
    with_sums = (w, g, (w * w).sum(), (g * g).sum(), decay, rate)
    dw, dg, dw_sum, dg_sum, ddecay, drate = lars_v2_update(with_sums, out, dout, *attrs)
    return dw + 2 * dw_sum * w, dg + 2 * dg_sum * g, ddecay, drate


def basic_rnn_cell(inputs: Tensors, out: Tensors, dout: Tensors, expose_hidden: bool, *_: Any) -> Tensors:
    x, w_xh, w_ho = _wide((inputs[0], inputs[4], inputs[7]))
    o, h = _wide(out)
    dq = dout[0].float() * (1 - o * o)
    dp = (dout[1].float() + dq @ w_ho) * (1 - h * h)
    dcont, dh_0, dw_hh = _of_recurrence(inputs, dp) if expose_hidden else (None, None, None)
    return _fitted((dp @ w_xh, dcont, dp, dh_0, dp.T @ x, dp, dw_hh, dq.T @ h.astype(ms.float16).float(), dq), inputs)


def _of_recurrence(inputs: Tensors, dp: Tensor) -> Tensors:
    cont, h_0, w_hh = _wide((inputs[1], inputs[3].astype(ms.float16), inputs[6]))
    carried = dp * cont.expand_dims(1)
    return (dp * (h_0 @ w_hh.T)).sum(1), carried @ w_hh, carried.T @ h_0
