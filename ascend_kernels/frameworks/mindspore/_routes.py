"""How a call reaches its kernel: as a primitive in a graph and on Ascend, and directly in PyNative mode on a CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import ops
from mindspore.graph.jit_context import jit_context

from ...backends.numbers import number_converter
from ...backends.target import current_target
from ...catalog import OPERATORS
from ...impl.common.call import Call
from ...impl.common.declaration import Port
from . import _ascend, _host
from ._signature import DTYPES, Given, check, keywords, of_abstract, of_value


@ms.jit_class
class _Launchers:
    """An attribute for each kind of call, which is how the compiler can reach a function that is made on demand.

    None is ever dropped: a compiled graph holds only the address of its kernel.
    """


_launchers = _Launchers()


def as_primitive(entry: str, inputs: Any, attributes: Any) -> Any:
    key, arguments, states = _plan(entry, inputs, attributes)
    launch = getattr(_launchers, key)
    tensors: Any = ()
    for position, item, constant, dtype in arguments:
        if constant is not None:
            tensors += (constant,)
        elif dtype is not None:
            tensors += (ops.scalar_to_tensor(inputs[position], dtype),)
        elif item is not None:
            tensors += (inputs[position][item],)
        else:
            tensors += (inputs[position],)
    results: Any = ()
    if states:
        launch(*tensors)  # a statement of its own: the compiler drops a call whose result is named but never read
        for position in states:
            results += (inputs[position],)
    else:
        results = launch(*tensors)
    return results[0] if len(results) == 1 else results


def _in_pynative(entry: str, inputs: Any, attributes: Any) -> Any:
    result = None if _ascend.is_active() or jit_context() else _host.run_directly(entry, inputs, attributes)
    return as_primitive(entry, inputs, attributes) if result is None else result


class _CompileTime(ops.PrimitiveWithInfer):
    """A function that the graph compiler runs instead of compiling."""

    def __init__(self) -> None:
        super().__init__(type(self).__name__)
        self.set_const_prim(True)

    def __infer__(self, *arguments: dict[str, Any]) -> dict[str, Any]:
        return {"shape": None, "dtype": None, "value": self.compiled(*arguments)}


class _Route(_CompileTime):
    def __call__(self) -> Any:
        return _in_pynative

    def compiled(self) -> Any:
        return as_primitive


class _Planner(_CompileTime):
    def __call__(self, entry: str, inputs: Any, attributes: Any) -> Any:
        return _make_plan(entry, of_value(inputs), inputs, attributes)

    def compiled(self, entry: dict[str, Any], inputs: dict[str, Any], attributes: dict[str, Any]) -> Any:
        name, values = entry["value"], attributes["value"] or ()
        for attr, dtype, value in zip(keywords(OPERATORS[name]), attributes["dtype"], values, strict=True):
            if value is None and dtype is not None:
                raise TypeError(f"{name}: the attribute {attr.name} must be a constant in a compiled graph")
        return _make_plan(name, of_abstract(inputs["shape"], inputs["dtype"]), inputs["value"], values)


route, _plan = _Route(), _Planner()


def _make_plan(entry: str, given: Sequence[Any], values: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """Check the call. Returns its launcher's key, where each of its tensors comes from, and the inputs that it outputs.

    A tensor is described by its input, its place in a list, the constant that stands for a Python number, and the
    dtype for a number that is known only at run time.
    """
    operator, on_ascend = OPERATORS[entry], _ascend.is_active()
    target = current_target()
    call = check(operator, _ascend.family() if on_ascend else target.soc.family, given, attributes)
    ports = {port.name: position for position, port in enumerate(call.operator.inputs)}
    states = tuple(ports[port.name] for port in call.operator.outputs if port.in_place)
    if on_ascend:
        call = _ascend.with_kernel(call, dict(zip(ports, values, strict=False)))
    arguments: list[Any] = []
    for port in call.operator.inputs:
        position = ports[port.name]
        if port.many:
            arguments += [(position, item, None, None) for item in range(len(given[position]))]
        elif given[position] is not None:
            arguments.append((position, None, *_number(call, port, given[position], values[position])))
    key = repr((entry, call.operator.type, call.inputs, call.attrs, on_ascend or id(target)))
    if not hasattr(_launchers, key):
        setattr(_launchers, key, _ascend.launcher(call) if on_ascend else _host.launcher(call, entry))
    return key, tuple(arguments), states


def _number(call: Call, port: Port, given: Given, value: Any) -> tuple[Any, Any]:
    if given.dtype is not None:
        return None, None
    dtype = call.inputs[port.name].dtype
    convert = number_converter(call.operator, port, dtype, {"int": 0, "float": 0.0}[given.kind])
    return (None, DTYPES[dtype]) if value is None else (ms.Tensor(convert(value).item(), DTYPES[dtype]), None)
