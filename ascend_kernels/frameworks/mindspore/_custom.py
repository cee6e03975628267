"""What the primitives of both devices share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import ops
from mindspore.ops import signature

from ...impl.common.call import Call, Spec
from ._gradients import rule_for
from ._scratch import wrapper
from ._signature import DTYPES


def specs(call: Call) -> list[Spec]:
    """Of the tensors that are present, in order."""
    return [spec for _, spec in call.tensors]


def by_port(call: Call, tensors: Sequence[Any]) -> list[Any]:
    """The tensors that are present as one value for each port: a list, None or a tensor."""
    remaining: Iterator[Any] = iter(tensors)

    def take(spec: Any) -> Any:
        return None if spec is None else next(remaining)

    return [list(map(take, spec)) if isinstance(spec, list) else take(spec) for spec in call.inputs.values()]


def output_shapes(call: Call) -> tuple[list[int], ...]:
    return tuple(list(spec.shape) for spec in call.results[: len(call.operator.outputs)])


def output_dtypes(call: Call) -> tuple[Any, ...]:
    """As tensor types: with a plain dtype, a result of rank 0 would become a Python number."""
    return tuple(ms.dtype.TensorType(DTYPES[str(spec.dtype)]) for spec in call.results[: len(call.operator.outputs)])


def writing(primitive: Any, written: Sequence[bool]) -> Any:
    """Mark the inputs that are updated. MindSpore then keeps the call, and refuses a view, which it would copy."""
    access = [signature.sig_rw.RW_WRITE if is_written else signature.sig_rw.RW_READ for is_written in written]
    primitive.set_signatures(tuple(signature.make_sig(f"x{number}", rw) for number, rw in enumerate(access)))
    return primitive.add_prim_attr("side_effect_mem", True)


def differentiator(call: Call) -> Any:
    """A function of the tensors that are present, the outputs and their gradients, that gives those tensors'."""
    rule, attrs = rule_for(call.operator), tuple(call.used_attrs.values())
    count = len(specs(call))
    places = tuple(range(count) if call.operator.inputs[0].many else by_port(call, range(count)))

    def differentiate(tensors: Any, out: Any, dout: Any) -> Any:
        inputs: Any = ()
        for place in places:
            inputs += (None if place is None else tensors[place],)
        gradients: Any = ()
        for number, gradient in enumerate(rule(inputs, out, dout, *attrs)):
            if places[number] is not None:
                gradients += (ops.zeros_like(inputs[number]) if gradient is None else gradient,)
        return gradients

    return differentiate


def with_arity(count: int) -> Any:
    """Turns a function of (inputs, out, dout) into a `bprop`, which must name each of its `count` inputs."""
    inputs = "".join(f"x{number}, " for number in range(count))
    return wrapper("function", f"{inputs}out, dout", f"return function(({inputs}), out, dout)", __name__)
