"""Keeps vaxpy from destroying a value that is still needed.

CANN's schedulers give a vaxpy the buffer of its addend, and never copy the addend first. That is safe only if every
other reader of the addend lies on the way to the vaxpy, which is known once the whole formula has been traced. So a
formula that breaks the rule is traced again, with a product and a sum in those places. The results are the same.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Callable, Container, Sequence

#: Of the trace under way: each sum so far with its addend, and the positions of the sums that must spare theirs.
_TRACE: ContextVar[tuple[list[tuple[Any, Any]], Container[int]]] = ContextVar("accumulators")


def accumulate(addend: Any, in_place: Callable[[], Any], apart: Callable[[], Any]) -> Any:
    """The Vec that `in_place` gives, or `apart` where the Vec `addend` must survive."""
    sums, sparing = _TRACE.get(([], ()))
    result = apart() if len(sums) in sparing else in_place()
    sums.append((result.tensor, addend.tensor))
    return result


def traced_safely(formula: Callable[[], list[Any]], kept: Sequence[Any]) -> list[Any]:
    """The output tensors of `formula`, in a graph that overwrites none of `kept` and nothing that is read later."""
    sums: list[tuple[Any, Any]] = []
    outputs = _trace(formula, sums, ())
    if not sums:
        return outputs
    stages, needed = stages_of(outputs), {*outputs, *kept}

    def destroys(result: Any, addend: Any) -> bool:
        return addend in needed or any(addend in stages[stage] for stage in stages.keys() - stages_of([result]).keys())

    sparing = {index for index, (result, addend) in enumerate(sums) if destroys(result, addend)}
    return _trace(formula, [], sparing) if sparing else outputs


def _trace(formula: Callable[[], list[Any]], sums: list[tuple[Any, Any]], sparing: Container[int]) -> list[Any]:
    token = _TRACE.set((sums, sparing))
    try:
        return formula()
    finally:
        _TRACE.reset(token)


def stages_of(results: Sequence[Any]) -> dict[Any, set[Any]]:
    """Each stage on the way to `results`, with the tensors that it reads."""
    stages: dict[Any, set[Any]] = {}
    pending = list(results)
    while pending:
        stage = pending.pop()
        if stage not in stages:
            stages[stage] = set(stage.op.input_tensors)
            pending += stages[stage]
    return stages
