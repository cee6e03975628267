"""The one builder of DSL kernels, for CANN's dynamic, static and classic modes."""

from __future__ import annotations

from functools import reduce
from typing import Any, Sequence

from .accumulators import traced_safely
from .call import Call, each_tensor, element_count
from .cann import cce, dsl, is_unified, shape_util, tvm
from .declaration import FLOATS, Operator, Port, Shape
from .vector import Size, Vec

_SIZES = {Shape.SCALAR: Size.SCALAR, Shape.CHANNELS: Size.CHANNELS}
#: What stands for rank 0, on which `classify` fails.
_ONE_ELEMENT = {"shape": (1,), "range": ((1, 1),)}


def build(call: Call, descriptions: Sequence[dict[str, Any]], kernel_name: str) -> None:
    """Build the kernel of a checked call; `descriptions` are CANN's dicts of the inputs that are present."""
    tensors = call.tensors
    ranked = [dict(given) if given["shape"] else {**given, **_ONE_ELEMENT} for given in descriptions]
    sized = [(port, given) for (port, _), given in zip(tensors, ranked) if port.shape is not Shape.SCALAR]
    if not is_unified():
        schedule, arguments = _schedule(call, _classic_shapes(call.operator, sized))
        dsl.build(schedule, {"name": kernel_name, "tensor_list": arguments, "bool_storage_as_1bit": False})
        return
    pattern = "elewise" if all(port.shape is Shape.SAME for port, _ in sized) else "broadcast"
    built = []
    for case in dsl.classify([description for _, description in sized], pattern):
        with dsl.compute():
            built.append(_schedule(call, shape_util.variable_shape(case)))
    dsl.build([schedule for schedule, _ in built], {"name": kernel_name, "tensor_list": [args for _, args in built]})


def trace(
    operator: Operator, inputs: Sequence[Any], dtypes: Sequence[str], attrs: dict[str, Any], fused: bool = False
) -> list[Any]:
    """Run the compute function on tensors (a list of them for a list input); return results of the given dtypes.

    In a fusion, other operators may read the same inputs.
    """
    kept = [tensor for _, tensor in each_tensor(operator.inputs, inputs)] if fused else []
    return traced_safely(lambda: _outputs(operator, inputs, dtypes, attrs), kept)


def _outputs(operator: Operator, inputs: Sequence[Any], dtypes: Sequence[str], attrs: dict[str, Any]) -> list[Any]:
    assert operator.compute is not None
    tensors = list(each_tensor(operator.inputs, inputs))
    shapes = _common_shapes(tensors)

    def operand(port: Port, tensor: Any) -> Vec:
        if port.shape in shapes:
            tensor = cce.broadcast(tensor, shapes[port.shape])
        value = Vec(tensor, _SIZES.get(port.shape, Size.FULL))  # type: ignore[arg-type]
        if operator.widen and value.dtype in ("float16", "bfloat16"):
            value = value.astype("float32")
            value.stored_as = tensor.dtype
        return value

    operands = [
        [operand(port, item) for item in given] if port.many else operand(port, given)
        for port, given in zip(operator.inputs, inputs)
    ]
    results = operator.compute(*operands, **attrs)
    return _stored([results] if isinstance(results, Vec) else results, dtypes, [tensor for _, tensor in tensors])


def _stored(results: Sequence[Vec], dtypes: Sequence[str], inputs: Sequence[Any]) -> list[Any]:
    """The output tensors. Each is a stage of its own, since the schedulers take no tensor as two arguments."""
    outputs: list[Any] = []
    for result, dtype in zip(results, dtypes):
        if "float" in result.dtype:  # a mask or a bool is already in the form that CANN stores
            result = result.astype(dtype)
        if any(result.tensor is taken for taken in (*inputs, *outputs)):
            result = result * 1 if dtype in FLOATS else result + 0  # a product keeps the sign of a zero
        outputs.append(result.tensor)
    return outputs


def _common_shapes(tensors: Sequence[tuple[Port, Any]]) -> dict[Shape | str, Any]:
    """The shape that the inputs of each rule are first brought to.

    Under broadcast classification every input has dimensions of its own, even those that the checks hold equal.
    """
    shapes: dict[Shape | str, Any] = {}
    for rule in (Shape.BROADCAST, Shape.CHANNELS):
        given = [tensor.shape for port, tensor in tensors if port.shape is rule]
        if given:
            shapes[rule] = reduce(lambda one, other: shape_util.broadcast_shapes(one, other)[-1], given)
    if Shape.CHANNELS in shapes:
        shapes[Shape.SAME] = shape_util.broadcast_shapes(tensors[0][1].shape, shapes[Shape.CHANNELS])[-1]
    return shapes


def _schedule(call: Call, shapes: Sequence[Any]) -> tuple[Any, list[Any]]:
    """One case of the kernel: its schedule and its arguments. `shapes` are those of the inputs that are not scalars."""
    remaining, inputs = iter(shapes), []
    arguments: list[Any] = []
    for port in call.operator.inputs:
        tensors = []
        for _, spec in each_tensor([port], [call.inputs[port.name]]):
            shape = [1] if port.shape is Shape.SCALAR else next(remaining)
            tensors.append(tvm.placeholder(shape, name=f"{port.name}_{len(arguments)}", dtype=spec.dtype))
            arguments.append(tensors[-1])
        inputs.append(tensors if port.many else tensors[0])
    results = trace(call.operator, inputs, [str(spec.dtype) for spec in call.results], call.used_attrs)
    with tvm.target.cce():
        schedule = dsl.auto_schedule(results if len(results) > 1 else results[0])
    return schedule, arguments + results


def _classic_shapes(operator: Operator, inputs: Sequence[tuple[Port, dict[str, Any]]]) -> list[list[int]]:
    """The inputs' shapes with as few dimensions as the operator allows."""
    rules = [port.shape for port, _ in inputs]
    shapes = [list(description["shape"]) for _, description in inputs]
    if any(port.shape is Shape.BITS for port in operator.outputs):
        # The scheduler pairs a mask with its values only while it leaves the last axis whole, so that axis is short.
        count = element_count(shapes[0])
        width = 8 if count % 16 else 16
        return [[count // width, width]] * len(shapes)
    if Shape.CHANNELS in rules:
        return [[element_count(shape[:-1]), shape[-1]] for shape in shapes]
    if Shape.BROADCAST in rules and any(shape != shapes[0] for shape in shapes):
        rank = max(map(len, shapes))
        return [[1] * (rank - len(shape)) + shape for shape in shapes]
    return [[element_count(shape)] for shape in shapes]
