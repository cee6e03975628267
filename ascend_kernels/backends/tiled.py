"""Runs a TIK kernel in the embedded simulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..impl.common.call import Call, Spec, each_tensor, resolve
from ..impl.common.declaration import Port, Shape
from ..sim.tiled.executable import Executable
from ..sim.tiled.program import TikKernel
from .describe import build_kernel
from .embedded import Runner
from .layout import device_shape, from_device, to_device
from .memory import Array, allocator
from .target import Target


def input_ports(call: Call) -> list[Port]:
    return [port for port, _ in each_tensor(call.operator.inputs, list(call.inputs.values()))]


def shared_outputs(call: Call) -> dict[int, int]:
    """An output that is named like an input is that input's memory. Both go by their position in the arguments."""
    names = [port.name for port in input_ports(call)]
    outputs = enumerate(call.operator.outputs, len(names))
    return {position: names.index(port.name) for position, port in outputs if port.name in names}


def prepare(call: Call, kernel: TikKernel, target: Target) -> Runner:
    """The runner for inputs of any strides and byte order."""
    ports, results = input_ports(call), call.operator.results
    execute = Executable(kernel, target.numerics, target.checks, shared_outputs(call)).run
    states = {port.name: position for position, port in enumerate(ports) if port.in_place}
    sources: list[int | Callable[[], Array]] = [
        states[port.name] if port.name in states else allocator(device_shape(port, spec.shape), spec.dtype)
        for port, spec in zip(results, call.results, strict=True)
    ]
    outputs, has_layouts = len(call.operator.outputs), any(port.layout for port in ports)
    is_flat = all(port.shape in (Shape.SAME, Shape.SCALAR) for port in ports)

    def run_plain(inputs: Sequence[Array]) -> list[Array]:
        arrays = [inputs[source] if isinstance(source, int) else source() for source in sources]
        execute((*inputs, *arrays[:outputs]))
        return arrays

    def run(inputs: Sequence[Array]) -> list[Array]:
        if not has_layouts and all(map(_is_plain, inputs)):
            return run_plain(inputs)
        if is_flat and all(_is_plain(array.T) for array in inputs):  # the order of the elements does not matter
            arrays = run_plain([array.T for array in inputs])
            return [
                inputs[source] if isinstance(source, int) else array.reshape(array.shape[::-1]).T
                for source, array in zip(sources, arrays, strict=True)
            ]
        if any(port.shape is Shape.INDICES for port in ports) and not all(
            _is_plain(inputs[n]) for n in states.values()
        ):
            _run_on_touched_rows(call, target, inputs)
            return [inputs[states[port.name]] for port in results]
        staged = [to_device(port, array) for port, array in zip(ports, inputs, strict=True)]
        arrays = run_plain(staged)
        for position in states.values():
            if not _is_plain(inputs[position]):
                inputs[position][...] = staged[position]
        return [
            inputs[states[port.name]] if port.name in states else from_device(port, array, spec.shape)
            for port, spec, array in zip(results, call.results, arrays, strict=True)
        ]

    return run


def _is_plain(array: Array) -> bool:
    return array.flags.c_contiguous and array.dtype.isnative


def _run_on_touched_rows(call: Call, target: Target, inputs: Sequence[Array]) -> None:
    """A table that is not one run of memory is not copied whole: the kernel runs on the rows that the indices name."""
    ports, staged = input_ports(call), list(inputs)
    (at,) = (position for position, port in enumerate(ports) if port.shape is Shape.INDICES)
    rows, renumbered = np.unique(inputs[at], return_inverse=True)
    staged[at] = renumbered.astype(inputs[at].dtype.name)
    tables = [position for position, port in enumerate(ports) if port.in_place]
    for position in tables:
        staged[position] = to_device(ports[position], inputs[position][rows])
    small = resolve(call.operator, target.soc.family, [Spec(a.shape, a.dtype.name) for a in staged], call.attrs)
    prepare(small, build_kernel(small, target.soc), target)(tuple(staged))
    for position in tables:
        inputs[position][rows] = staged[position]
