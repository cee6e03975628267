"""Times `ascend_kernels.ops` beside NumPy, SciPy, TensorFlow and PyTorch, interleaved in one run."""

from __future__ import annotations

import argparse
import itertools
import math
import os
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ascend_kernels import catalog, ops
from ascend_kernels.impl.common.declaration import Operator

from . import interfaces, workloads

_OURS = "ours"
_ROUNDS = 7
_SECONDS_FOR_A_TURN = 0.004
#: A peer this many times slower than the fastest is not timed again.
_OUT_OF_THE_RACE = 3


class Timing(NamedTuple):
    operator: str
    dtype: str
    workload: str
    #: The time of a call, by contender.
    seconds: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        return min((name for name in self.seconds if name != _OURS), key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds[_OURS]


def race(contenders: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The median, over interleaved rounds, of each contender's mean time in a turn."""
    for function in contenders.values():
        function()
    times = {name: [timeit.timeit(function, number=1)] for name, function in contenders.items()}
    for round_ in range(_ROUNDS):
        best = min(min(taken) for name, taken in times.items() if name != _OURS)
        for name, function in contenders.items():
            slow = min(times[name]) > max(_OUT_OF_THE_RACE * best, _SECONDS_FOR_A_TURN * (not round_))
            if name == _OURS or not slow:
                time.sleep(0.01)  # the last contender's threads stop spinning
                calls = math.ceil(_SECONDS_FOR_A_TURN / min(times[name]))
                timeit.timeit(function, number=calls)
                times[name].append(timeit.timeit(function, number=calls) / calls)
    return {name: statistics.median(taken[1:] or taken) for name, taken in times.items()}


def timings(operator: Operator, dtypes: list[str], labels: list[str] | None) -> Iterator[Timing]:
    from . import peers  # TensorFlow takes seconds to import

    for dtype in dtypes:
        column = workloads.column_for(operator, dtype)
        for workload in workloads.workloads(operator):
            if column and (not labels or workload.label in labels or workload in workloads.SPARSE + workloads.RNN):
                inputs, attributes = workloads.arguments(operator, column, workload)
                ours = _bound(getattr(ops, operator.entry), inputs, attributes)
                seconds = race({_OURS: ours, **peers.contenders(operator, inputs, attributes)})
                yield Timing(operator.entry, dtype, workload.label, seconds)


def _bound(function: Callable[..., Any], inputs: list[Any], attributes: dict[str, Any]) -> Callable[[], Any]:
    return lambda: function(*inputs, **attributes)


def print_tables(results: list[Timing], dtypes: list[str]) -> None:
    """Markdown: the summary, then our time and the speed-up over the fastest peer for each operator."""
    print("\n| Elements | dtype | Geometric mean | Least |\n|---|---|---|---|")
    for workload, dtype in itertools.product(workloads.SIZES + workloads.ODD, dtypes):
        if group := [t for t in results if (t.workload, t.dtype) == (workload.label, dtype)]:
            mean, least = statistics.geometric_mean(t.speedup for t in group), min(group, key=lambda t: t.speedup)
            print(f"| {workload.label} | {dtype} | {mean:.2f}x | {least.speedup:.2f}x ({least.operator}) |")
    cells = {t[:3]: f"{_microseconds(t.seconds[_OURS])} ({t.speedup:.1f}x)" for t in results}
    columns = [(dtype, workload.label) for dtype in dtypes for workload in workloads.SIZES]
    print("\n| Operator |", *(f"{dtype} {label} |" for dtype, label in columns))
    print("|---" * (len(columns) + 1) + "|")
    for name in dict.fromkeys(t.operator for t in results if (t.dtype, t.workload) in columns):
        print(f"| {name} |", *(f"{cells.get((name, *column), '')} |" for column in columns))


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.{int(seconds < 1e-5)}f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    parser.add_argument("operators", nargs="*", help="default: all")
    parser.add_argument("--dtype", action="append", choices=["float32", "float16"])
    parser.add_argument("--size", action="append", choices=[w.label for w in workloads.SIZES + workloads.ODD])
    parser.add_argument("--interfaces", action="store_true", help="time first calls, the CLI and MindSpore instead")
    options = parser.parse_args()
    if options.interfaces:
        interfaces.report()
        return
    try:
        operators = list(map(catalog.find, options.operators)) or list(catalog.OPERATORS.values())
    except ValueError as error:
        parser.error(str(error))
    dtypes, results = options.dtype or ["float32", "float16"], []
    np.seterr(all="ignore")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    print("Measured on this host, in microseconds for a call; x is the speed-up over the fastest peer.")
    for operator in operators:
        for timing in timings(operator, dtypes, options.size):
            results.append(timing)
            times = "  ".join(f"{name} {seconds * 1e6:.1f}" for name, seconds in timing.seconds.items())
            print(
                f"{timing.operator:50}{timing.dtype:9}{timing.workload:11}{timing.speedup:7.2f}x  {times}", flush=True
            )
    print_tables(results, dtypes)


if __name__ == "__main__":
    main()
