"""Optimizers with the arguments, defaults and checkpoints of their namesakes in `mindspore.nn`.

`pack` says whether small parameters share launches; by default they do on a CPU and do not on Ascend.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.nn.optim.optimizer import _grad_scale

from .. import mindspore as kernels
from ._optimizer import Compiled, Elementwise, like

__all__ = [
    "FTRL",
    "LARS",
    "SGD",
    "AMSGrad",
    "AdaMax",
    "Adadelta",
    "Adagrad",
    "AdagradDA",
    "Adam",
    "AddSign",
    "Momentum",
    "PowerSign",
    "ProximalAdagrad",
    "RMSProp",
]
#: A number, a list or Tensor with a value for each step, or a Cell that takes the step.
Rate = Any


def _scalar(name: str, value: Any) -> Any:
    return ms.Parameter(ms.Tensor(value, ms.float32), name=name)


class Momentum(Elementwise):
    """`nn.Momentum` on ApplyMomentumD."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate,
        momentum: float,
        weight_decay: Rate = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.momentum = _scalar("momentum", self._number("momentum", momentum))
        self.use_nesterov = self._flag("use_nesterov", use_nesterov)
        self.moments = self._state("moments")
        self._start(pack, self.moments)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_momentum_d(*state, lr, grad, like(self.momentum, grad), use_nesterov=self.use_nesterov)


class SGD(Elementwise):
    """`nn.SGD` on SGD."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: Rate = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.momentum = _scalar("momentum", self._number("momentum", momentum))
        self.dampening, self.nesterov = self._number("dampening", dampening), self._flag("nesterov", nesterov)
        if nesterov and (dampening or not momentum):
            raise ValueError(f"SGD: nesterov needs momentum and no dampening, but they are {momentum} and {dampening}")
        self.accum, self.stat = self._state("accum"), self._state("stat", 1.0)
        self._start(pack, self.accum, self.stat)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        var, accum, stat = state
        momentum = like(self.momentum, grad)
        return kernels.sgd(var, grad, lr, accum, momentum, stat, dampening=self.dampening, nesterov=self.nesterov)


class _Moments(Elementwise):
    def _start_moments(self, beta1: float, beta2: float, eps: float) -> None:
        self.beta1 = self._number("beta1", beta1, high=1.0, ends=False)
        self.beta2 = self._number("beta2", beta2, high=1.0, ends=False)
        self.eps = self._number("eps", eps, ends=False)
        self.moment1, self.moment2 = self._state("moment1"), self._state("moment2")


def _multiply(power: Any, beta: float) -> Any:
    product = power * beta
    return ops.depend(product, ops.assign(power, product))


class Adam(_Moments):
    """`nn.Adam` on ApplyAdamD, or with `use_amsgrad` on ApplyAdamWithAmsgradD."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Rate = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        *,
        use_lazy: bool = False,
        use_offload: bool = False,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.use_locking, self.use_nesterov = (
            self._flag("use_locking", use_locking),
            self._flag("use_nesterov", use_nesterov),
        )
        self.use_amsgrad = self._flag("use_amsgrad", use_amsgrad)
        if use_lazy or use_offload:
            raise ValueError(f"Adam: {'use_lazy' if use_lazy else 'use_offload'} has no kernel here; use nn.Adam")
        if use_amsgrad and use_nesterov:
            raise ValueError("Adam: use_nesterov cannot be combined with use_amsgrad")
        self.beta1_power, self.beta2_power = _scalar("beta1_power", 1.0), _scalar("beta2_power", 1.0)
        self._start_moments(beta1, beta2, eps)
        if use_amsgrad:
            self.vhat = self._state("vhat")
        self._start(pack, self.moment1, self.moment2, *([self.vhat] if use_amsgrad else []))

    def _advance(self) -> Any:
        return _multiply(self.beta1_power, self.beta1), _multiply(self.beta2_power, self.beta2)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        first, beta1, beta2 = (*state, like(shared[0], grad), like(shared[1], grad), lr), self.beta1, self.beta2
        if self.use_amsgrad:
            return kernels.apply_adam_with_amsgrad_d(*first, grad, beta1=beta1, beta2=beta2, epsilon=self.eps)
        return kernels.apply_adam_d(*first, beta1, beta2, self.eps, grad, use_nesterov=self.use_nesterov)


class AMSGrad(Adam):
    """`nn.Adam(use_amsgrad=True)`."""

    def __init__(self, params: Any, *arguments: Any, **keywords: Any) -> None:
        super().__init__(params, *arguments, use_amsgrad=True, **keywords)


class AdaMax(_Moments):
    """`nn.AdaMax` on ApplyAdaMaxD."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: Rate = 0.0,
        loss_scale: float = 1.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.beta1_power = _scalar("beta1_power", [1.0])
        self._start_moments(beta1, beta2, eps)
        self._start(pack, self.moment1, self.moment2)

    def _advance(self) -> Any:
        return _multiply(self.beta1_power, self.beta1)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_ada_max_d(*state, like(shared, grad), lr, self.beta1, self.beta2, self.eps, grad)


class Adagrad(Elementwise):
    """`nn.Adagrad` on ApplyAdagradD."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Rate = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: Rate = 0.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.update_slots = self._flag("update_slots", update_slots)
        # With no epsilon in the rule, an empty accumulator would turn a zero gradient into NaN.
        self.accum = self._state("accum", self._number("accum", accum, ends=False))
        self._start(pack, self.accum)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_adagrad_d(*state, lr, grad, update_slots=self.update_slots)


class ProximalAdagrad(Elementwise):
    """`nn.ProximalAdagrad` on ApplyProximalAdagradD, and for sparse gradients on SparseApplyProximalAdagradD."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Rate = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Rate = 0.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.l1, self.l2 = self._number("l1", l1), self._number("l2", l2)
        self.use_locking = self._flag("use_locking", use_locking)
        self.accum = self._state("accum", self._number("accum", accum, ends=False))
        self._start(pack, self.accum)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_proximal_adagrad_d(*state, lr, self.l1, self.l2, grad)

    def _update_rows(self, state: Any, grad: Any, lr: Any) -> Any:
        return kernels.sparse_apply_proximal_adagrad_d(
            *state, lr, self.l1, self.l2, like(grad.values, lr), grad.indices
        )


class AdagradDA(Elementwise):
    """Adagrad with dual averaging, on ApplyAdagradDAD. The parameters follow from the sums of gradients alone."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Rate = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        loss_scale: float = 1.0,
        weight_decay: Rate = 0.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.l1, self.l2 = self._number("l1", l1), self._number("l2", l2)
        self.gradient_sum = self._state("gradient_sum")
        self.accum = self._state("accum", self._number("accum", accum, ends=False))
        self._start(pack, self.gradient_sum, self.accum)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_adagrad_da_d(*state, grad, lr, self.l1, self.l2, self.global_step)


class Adadelta(Elementwise):
    """`nn.Adadelta` on ApplyAdadeltaD."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: Rate = 0.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.rho, self.epsilon = self._number("rho", rho, high=1.0), self._number("epsilon", epsilon)
        self.accum, self.accum_update = self._state("accum"), self._state("accum_update")
        self._start(pack, self.accum, self.accum_update)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_adadelta_d(*state, lr, self.rho, self.epsilon, grad)


class RMSProp(Elementwise):
    """`nn.RMSProp` on ApplyRMSPropD, or with `centered` on ApplyCenteredRMSPropD."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Rate = 0.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.decay, self.momentum = self._number("decay", decay, high=1.0), self._number("momentum", momentum)
        self.epsilon = self._number("epsilon", epsilon, ends=False)
        self.use_locking, self.centered = self._flag("use_locking", use_locking), self._flag("centered", centered)
        if centered:
            self.mg = self._state("mean_grad")
        self.ms, self.moment = self._state("mean_square", 1.0), self._state("moment")
        self._start(pack, *([self.mg] if centered else []), self.ms, self.moment)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        if self.centered:
            return kernels.apply_centered_rms_prop_d(*state, lr, self.decay, self.momentum, self.epsilon, grad)
        return kernels.apply_rms_prop_d(*state, lr, grad, rho=self.decay, momentum=self.momentum, epsilon=self.epsilon)


class FTRL(Elementwise):
    """`nn.FTRL` on ApplyFtrlD."""

    def __init__(
        self,
        params: Any,
        initial_accum: float = 0.1,
        learning_rate: float = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Rate = 0.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        if self.dynamic_lr or self.is_group_lr:
            raise ValueError("FTRL: the learning rate must be one constant, as in nn.FTRL")
        self._number("learning_rate", learning_rate, ends=False)
        self.lr_power = self._number("lr_power", lr_power, -math.inf, 0.0)
        self.l1, self.l2 = self._number("l1", l1), self._number("l2", l2)
        self.use_locking = self._flag("use_locking", use_locking)
        if not self.is_group:  # alone among MindSpore's optimizers, it decays gamma and beta too
            self.decay_flags = (True,) * len(self.parameters)
        self.moments = self._state("moments", self._number("initial_accum", initial_accum))
        self.linear = self._state("linear")
        self._start(pack, self.moments, self.linear)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_ftrl_d(*state, grad, lr, self.l1, self.l2, self.lr_power)


class _Signs(Elementwise):
    def _start_signs(self, beta: float, sign_decay: float, pack: bool | None) -> None:
        self.beta, self.sign_decay = self._number("beta", beta, high=1.0), self._number("sign_decay", sign_decay)
        self.moments = self._state("moments")
        self._start(pack, self.moments)


class AddSign(_Signs):
    """On ApplyAddSignD: a gradient counts `alpha ± sign_decay` times, as its sign agrees with its average's or not."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 0.1,
        alpha: float = 1.0,
        beta: float = 0.9,
        sign_decay: float = 1.0,
        weight_decay: Rate = 0.0,
        loss_scale: float = 1.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.alpha = self._number("alpha", alpha)
        self._start_signs(beta, sign_decay, pack)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_add_sign_d(*state, lr, self.alpha, self.sign_decay, self.beta, grad)


class PowerSign(_Signs):
    """On ApplyPowerSignD: as AddSign, but a gradient counts `base ** ±sign_decay` times."""

    def __init__(
        self,
        params: Any,
        learning_rate: Rate = 0.1,
        base: float = math.e,
        beta: float = 0.9,
        sign_decay: float = 1.0,
        weight_decay: Rate = 0.0,
        loss_scale: float = 1.0,
        *,
        pack: bool | None = None,
    ) -> None:
        super().__init__(params, learning_rate, weight_decay, loss_scale)
        self.logbase = math.log(self._number("base", base, ends=False))
        self._start_signs(beta, sign_decay, pack)

    def _update(self, state: Any, grad: Any, lr: Any, shared: Any) -> Any:
        return kernels.apply_power_sign_d(*state, lr, self.logbase, self.sign_decay, self.beta, grad)


class LARS(Compiled):
    """`nn.LARS` on LarsV2. It takes over the weight decay and the loss scale of `optimizer`, which takes the step."""

    def __init__(
        self,
        optimizer: Any,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Any], bool] = lambda x: "LayerNorm" not in x.name and "bias" not in x.name,
    ) -> None:
        if not isinstance(optimizer, nn.Optimizer):
            raise TypeError(f"LARS: optimizer must be an Optimizer, not {type(optimizer).__name__}")
        super().__init__(0.0, optimizer.parameters, 0.0, optimizer.loss_scale)
        self.epsilon, self.coefficient = self._number("epsilon", epsilon), self._number("coefficient", coefficient)
        self.use_clip = self._flag("use_clip", use_clip)
        self.lars_flag = tuple(bool(lars_filter(parameter)) for parameter in self.parameters)
        del self.learning_rate, self.global_step
        self.opt, self.global_step, self.learning_rate = optimizer, optimizer.global_step, optimizer.learning_rate
        self.dynamic_lr, self.is_group_lr = optimizer.dynamic_lr, optimizer.is_group_lr
        if self.is_group_lr:
            self.group_lr = optimizer.group_lr
        optimizer.exec_weight_decay = optimizer.need_scale = False

    def _step(self, gradients: Any) -> Any:
        self._check_gradients(gradients)
        rates, decays = self.opt.get_lr(), self.opt.get_weight_decay()
        adapted: Any = ()
        for number, gradient in enumerate(gradients):
            if self.need_scale:
                gradient = _grad_scale(self.reciprocal_scale, gradient)
            if self.lars_flag[number]:
                decay = decays[number] if self.opt.is_group else decays
                decay = decay / self.loss_scale if self.need_scale else decay
                gradient = kernels.lars_v2(
                    self.parameters[number],
                    gradient,
                    decay if self.opt.decay_flags[number] else 0.0,
                    rates[number] if self.is_group_lr else rates,
                    hyperpara=self.coefficient,
                    epsilon=self.epsilon,
                    use_clip=self.use_clip,
                )
            adapted += (gradient,)
        return self.opt(adapted)
