"""An operator's declaration: the one source of its checks, op-info, prototype, Python function, cases and docs."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Callable, Mapping, Sequence

ASCEND_310, ASCEND_310P, ASCEND_310B, ASCEND_910, ASCEND_910B = FAMILIES = (
    "Ascend310",
    "Ascend310P",
    "Ascend310B",
    "Ascend910",
    "Ascend910B",
)
#: The families that have infinities and NaN, and convert bfloat16. The others saturate.
IEEE_FAMILIES = (ASCEND_310B, ASCEND_910B)
FLOATS = ("float16", "float32")

#: SoC family -> the dtypes offered there.
Dtypes = Mapping[str, Sequence[str]]


def offered(*dtypes: str, ascend310: bool = False, on_ieee: Sequence[str] = ()) -> Dtypes:
    """`dtypes` on every family (on Ascend310 only if asked), and `on_ieee` on Ascend310B and Ascend910B as well."""
    families = [family for family in FAMILIES if ascend310 or family != ASCEND_310]
    return {family: (*dtypes, *(on_ieee if family in IEEE_FAMILIES else ())) for family in families}


class Shape(Enum):
    """How a port's shape follows from that of the operator's first input, `first`."""

    SAME = "first.shape"
    SCALAR = "() or (1,)"
    BROADCAST = "any that broadcasts"
    CHANNELS = "first.shape[-1:]"
    BITS = "first.shape[:-1] + (first.shape[-1] / 8,)"
    INDICES = "(K,)"
    ROWS = "(K,) + first.shape[1:]"


@dataclass(frozen=True)
class Port:
    """An input or an output. An output that is named like an input shares its memory."""

    name: str
    #: A rule, or one letter for each dimension: a letter stands for one size throughout the operator.
    shape: Shape | str = Shape.SAME
    #: None for the operator's dtype; else a fixed dtype, or a choice that is independent of the operator's.
    dtype: str | Dtypes | None = None
    in_place: bool = False
    optional: bool = False
    #: A list of one or more tensors (a dynamic input, in CANN's words).
    many: bool = False
    #: For an output, the input whose shape it copies, where the rule leaves a choice.
    like: str | None = None
    #: The layout that the kernel needs, where it is not the plain one: "FRACTAL_NZ", or "ND" padded to 16.
    layout: str | None = None
    #: The interval that ordinary values lie in; `verify` draws from it.
    typical: tuple[float, float] = (-4.0, 4.0)
    #: Values that take another branch of the formula; `verify` tries each.
    special: tuple[float, ...] = ()


def state(name: str, **details: Any) -> Port:
    """An input that the operator updates in place."""
    return Port(name, in_place=True, **details)


def scalar(name: str, low: float, high: float, **details: Any) -> Port:
    """A one-element input whose ordinary values lie between `low` and `high`."""
    return Port(name, Shape.SCALAR, typical=(low, high), **details)


@dataclass(frozen=True)
class Attr:
    """An attribute. Without a default it is required."""

    name: str
    type: type
    default: Any = None
    #: Values for `verify` besides the default; it flips a bool by itself. A required attribute needs one.
    samples: tuple[Any, ...] = ()
    #: The list input whose length this attribute must equal.
    counts: str | None = None
    #: False for an attribute that is accepted and without effect; the compute function does not receive it.
    used: bool = True
    #: Whether it counts training steps, from 0. The compute function must take it as a float32 scalar input too, which
    #: is how the simulator passes it, so that a new step needs no new build.
    is_step: bool = False


USE_LOCKING = Attr("use_locking", bool, False, used=False)


@dataclass(frozen=True)
class Bound:
    """The largest error against the golden, in ULP of the result's dtype. Integer and bool results are exact."""

    float32: float = 0.5
    #: float16 and bfloat16.
    half: float = 0.5
    #: For formulas that can cancel: the error is judged against the size of the terms, not of the result.
    cancels: bool = False
    #: Whether the bound needs a correctly rounded divide. `verify --perturb` leaves such an operator out.
    exact_divide: bool = False
    #: Ascend310 has no float32 divide, root, exp or ln, and so has bounds of its own.
    ascend310: Bound | None = None

    def ulp(self, family: str, dtype: str) -> float:
        bound = self.ascend310 if family == ASCEND_310 and self.ascend310 else self
        return bound.float32 if dtype == "float32" else bound.half


@dataclass(frozen=True, eq=False)
class Operator:
    """One GE type."""

    type: str
    #: The name of the entry function, and of the function in `ascend_kernels.ops`.
    entry: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dtypes: Dtypes
    #: A DSL kernel: takes a `Vec` for each input and the attributes by keyword, and returns a `Vec` for each of
    #: `results`. Its docstring is the operator's formula in the manual.
    compute: Callable[..., Any] | None = None
    #: A TIK kernel: takes the checked `Call` and the kernel name, and builds. Its docstring is the formula.
    program: Callable[..., None] | None = None
    attrs: tuple[Attr, ...] = ()
    error: Bound = Bound()
    #: Further checks: takes the `Call`, and raises ValueError.
    check: Callable[..., None] | None = None
    #: Whether the builder widens 16-bit floats to float32 for `compute`. It always rounds the results once.
    widen: bool = True
    #: Whether `compute` holds a reduction, which only the classic scheduler takes beside other outputs.
    reduces: bool = False
    #: Families, besides Ascend310, on which a DSL kernel is built in classic mode alone.
    classic_on: tuple[str, ...] = ()
    #: False for a plain type whose D twin carries the kernel: it has a prototype and a Python function alone.
    has_kernel: bool = True
    #: The type that the Python function runs under `multi_precision`; it has one more input and output.
    master: Operator | None = None
    #: Whether one empty input makes the call succeed whatever the other shapes are.
    empty_skips_checks: bool = False
    #: Families that the simulator runs, but whose op-info leaves the kernel out until a device has confirmed it.
    unconfirmed: tuple[str, ...] = ()

    @property
    def results(self) -> tuple[Port, ...]:
        """All that a call writes: the outputs, then the states that have no output port."""
        named = {port.name for port in self.outputs}
        return self.outputs + tuple(port for port in self.inputs if port.in_place and port.name not in named)

    @property
    def kernel_outputs(self) -> tuple[Port, ...]:
        """A DSL kernel writes through its output arguments alone; a TIK kernel may write into an input."""
        return self.outputs if self.program else self.results

    def is_dynamic(self, family: str) -> bool:
        """Whether the kernel takes unknown shapes, and so goes to the unified scheduler with known ones too."""
        return self.compute is not None and not self.reduces and family not in (ASCEND_310, *self.classic_on)

    def columns(self, family: str) -> list[dict[str, str]]:
        """Each combination of dtypes that the family is offered, by port name."""
        ports = self.inputs + self.outputs
        free = [(port.name, port.dtype) for port in self.inputs if isinstance(port.dtype, Mapping)]
        columns = []
        for dtype, *choices in itertools.product(self.dtypes.get(family, ()), *(d.get(family, ()) for _, d in free)):
            column = {port.name: port.dtype if isinstance(port.dtype, str) else dtype for port in ports}
            columns.append({**column, **{name: choice for (name, _), choice in zip(free, choices)}})
        return columns


def states(inputs: Sequence[Port]) -> tuple[Port, ...]:
    """The in-place inputs, which are also an optimizer's outputs."""
    return tuple(port for port in inputs if port.in_place)


def plain_twin(twin: Operator, **changes: Any) -> Operator:
    """The plain ApplyX of an ApplyXD: it outputs `var` alone, and graphs reach the kernel through the D type."""
    return replace(
        twin, type=twin.type[:-1], entry=twin.entry[:-2], outputs=twin.outputs[:1], has_kernel=False, **changes
    )
