"""A TIK kernel made ready to run on arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..native import threads
from ..native.emit import WORD, handle
from ..numerics import Numerics
from ..soc import BLOCK_BYTES
from .control import ARITHMETIC_FAULTS, compile_control
from .dispatch import dispatch, worker
from .fusion import Live, fuse, live_before
from .lowering import Lowering
from .program import Element, KernelFault, Op, Storage, TikKernel, misaligned, outside, walk
from .table import FAILED, PHASE, SHADOW_BYTES, Fault, Head, Operand, Space, words

Array = np.ndarray[Any, Any]

#: With smaller arguments than this, waking a thread takes longer than the work.
_BYTES_FOR_THREADS = 1 << 18
_CACHE_LINE = 64


class Executable:
    """`shared` maps an output to the input whose memory it is, both by their position among the arguments.

    Alignment, ranges and bounds are always checked. Under `checks`, fresh memory is poisoned, and a race between
    cores or a read of unwritten memory is a fault too. With `apart`, each core keeps its own counts for `profile`.
    """

    def __init__(
        self,
        kernel: TikKernel,
        numerics: Numerics,
        checks: bool = False,
        shared: Mapping[int, int] | None = None,
        apart: bool = False,
    ) -> None:
        self._kernel, self._checks, self._arguments = kernel, checks, kernel.inputs + kernel.outputs
        self._shared = {self._arguments[output]: self._arguments[source] for output, source in (shared or {}).items()}
        is_large = sum(storage.size for storage in self._arguments) >= _BYTES_FOR_THREADS
        self._parts = (
            kernel.cores if apart else min(kernel.cores, threads.thread_count() if is_large and not checks else 1)
        )
        self._scratch_bytes = _CACHE_LINE
        phases, keeps_chip = self._fused()
        chip_starts, chip_bytes = {}, 0
        for scope, size in kernel.peak_bytes.items():
            chip_starts[scope], chip_bytes = chip_bytes, chip_bytes + size + -size % _CACHE_LINE
        spaces, places = self._spaces(chip_bytes * (kernel.cores if keeps_chip else self._parts))
        places |= {scope: (words(Head), start) for scope, start in chip_starts.items()}
        self.lowering = lowering = Lowering(words(Head) + len(spaces), places, numerics, checks)
        lowering.variable(kernel.core)
        forms = tuple(map(lowering.body, phases))
        self._control, self._work = compile_control(forms, len(lowering.variables)), worker()
        table_bytes = len(lowering.words) * WORD + -len(lowering.words) * WORD % _CACHE_LINE
        register_bytes = len(lowering.variables) * WORD * (len(phases) > 1)
        self._head = Head(
            *(len(lowering.words), len(spaces) // words(Space), handle(self._control), handle(dispatch(checks))),
            *(kernel.cores, self._parts, len(self._arguments), len(self._arguments) + checks),
            *(self._reserve(table_bytes * self._parts), table_bytes),
            *(self._reserve(register_bytes * kernel.cores), register_bytes),
            *((0, chip_bytes) if keeps_chip else (chip_bytes, 0)),
        )
        self._table = np.array([*self._head, *spaces, *lowering.words[words(Head) + len(spaces) :]], np.int64)
        self._address, self._phases = self._table.ctypes.data, range(len(phases))
        self.run = self._run_carefully if checks or self._padded or self._zeroed else self._run

    def _fused(self) -> tuple[list[list[Any]], bool]:
        """The phases in groups, and whether a core's buffers must survive a barrier."""
        live: Live = {}
        phases, keeps_chip = [], False
        for phase in reversed(self._kernel.phases):
            keeps_chip |= bool(live)
            phases.append(fuse(phase, live, self._shared))
            live = live_before(phase, live) if phase is not self._kernel.phases[0] else live
        return phases[::-1], keeps_chip

    def _reserve(self, size: int) -> int:
        start = self._scratch_bytes
        self._scratch_bytes += size + -size % _CACHE_LINE
        return start

    def _spaces(self, chip_bytes: int) -> tuple[list[int], dict[Any, tuple[int, int]]]:
        """The words of all spaces, and each GM tensor's place."""
        kernel, scratch_slot = self._kernel, len(self._arguments)
        statements = [statement for phase in kernel.phases for statement in walk(phase)]
        targets = [op.target for op in statements if isinstance(op, Op)]
        targets += [one.access for one in statements if isinstance(one, Element) and one.is_write]
        written = {self._shared.get(access.storage, access.storage) for access in targets}
        spaces, self._shadow_bytes = (
            [*Space(scratch_slot, self._reserve(chip_bytes), 0, 0, 0)],
            chip_bytes * SHADOW_BYTES,
        )
        places: dict[Any, tuple[int, int]] = {}
        #: Written arguments under a block, by slot; new outputs, with the offset of their shadow; ranges of scratch.
        self._padded: list[int] = []
        self._new: list[tuple[int, int]] = []
        self._zeroed: list[slice] = []
        for slot, storage in enumerate(self._arguments + kernel.workspaces):
            if storage in self._shared:
                places[storage] = places[self._shared[storage]]
                continue
            size, is_input = max(storage.size, BLOCK_BYTES), slot < len(kernel.inputs)
            offset = self._reserve(size) if storage.is_workspace else 0
            is_small = storage.size < size and not storage.is_workspace
            shadow = self._shadow_bytes if storage in written or not is_input else -1
            self._shadow_bytes += size * SHADOW_BYTES * (shadow >= 0)
            places[storage] = words(Head) + len(spaces), 0
            small = storage.size if is_small and storage not in written else 0
            spaces += Space(min(slot, scratch_slot), offset, small, shadow, is_input or storage.is_zeroed)
            self._padded += [slot] * (is_small and storage in written)
            self._new += [(slot, shadow)] * (not is_input and not storage.is_workspace)
            if storage.is_zeroed and any(
                access.storage is storage for op in statements if isinstance(op, Op) for access in op.reads
            ):
                self._zeroed.append(slice(offset, offset + size))
        return spaces, places

    def _run(self, arrays: Sequence[Array]) -> None:
        """`arrays` are the inputs and then the outputs: in C order and native byte order, and of the declared sizes."""
        scratch = np.empty(self._scratch_bytes // WORD, np.int64)
        for phase in self._phases:
            self._run_phase((*arrays, scratch), scratch, phase)

    def _run_phase(self, arrays: tuple[Array, ...], scratch: Array, phase: int) -> None:
        scratch[FAILED], scratch[PHASE] = 0, phase
        if self._parts == 1:
            self._work(self._address, id(arrays), 0)
        else:
            threads.share(self._work, self._address, id(arrays), self._parts)
        if scratch[FAILED]:
            raise KernelFault(f"{self._kernel.name}: {self._explain(self._tables(scratch)[scratch[FAILED] - 1])}")

    def _run_carefully(self, arrays: Sequence[Array]) -> None:
        self.profile(arrays)

    def profile(self, arrays: Sequence[Array]) -> Array:
        """Run, and return the threads' tables, summed over the phases."""
        given, slots = [array.reshape(-1).view(np.uint8) for array in arrays], list(arrays)
        scratch = np.empty(self._scratch_bytes // WORD, np.int64)
        shadows = np.zeros(self._shadow_bytes * self._checks, np.uint8)
        for poisoned in [scratch.view(np.uint8), *(given[slot] for slot, _ in self._new)] if self._checks else ():
            poisoned.fill(0xFF)
        for zeroed in self._zeroed:
            scratch.view(np.uint8)[zeroed] = 0
        for slot in self._padded:
            slots[slot] = np.full(BLOCK_BYTES, 0xFF, np.uint8)
            slots[slot][: given[slot].size] = given[slot]
        totals = np.zeros_like(self._tables(scratch))
        for phase in self._phases:
            self._run_phase((*slots, scratch, shadows), scratch, phase)
            totals += self._tables(scratch)
        for slot in self._padded:
            given[slot][:] = slots[slot][: given[slot].size]
        for slot, shadow in self._new if self._checks else ():
            self._check_written(self._arguments[slot], shadows[shadow:])
        return totals

    def _check_written(self, output: Storage, shadow: Array) -> None:
        writers = shadow.view(np.uint16)[: 2 * output.size : 2]
        if not writers.all():
            raise KernelFault(f"{self._kernel.name}: nobody wrote byte {writers.argmin()} of the output {output.name}")

    def _tables(self, scratch: Array) -> Array:
        first, stride = self._head.tables // WORD, self._head.table_stride // WORD
        return scratch[first : first + self._parts * stride].reshape(self._parts, stride)

    def _explain(self, table: Array) -> str:
        head = Head(*table[: words(Head)].tolist())
        if head.fault == Fault.REQUIREMENT:
            return f"core {head.core}: {(self.lowering.messages | ARITHMETIC_FAULTS)[head.culprit].format(head.value)}"
        call, access = self.lowering.operands[head.culprit]
        operand = Operand(*table[head.culprit :][: words(Operand)].tolist())
        if head.fault == Fault.MISALIGNED:
            return f"core {head.core}: {misaligned(call, access, operand.offset)}"
        if head.fault == Fault.OUTSIDE:
            end = operand.offset + (operand.rows - 1) * operand.pitch + operand.size
            return f"core {head.core}: {outside(call, access, operand.offset, end)}"
        deed = f"core {head.core}: {call} {'writes' if operand.mode else 'reads'} byte {head.value} of {access.storage.name}"
        if head.fault == Fault.UNWRITTEN:
            return f"{deed}, which nobody wrote"
        verb = "writes" if head.fault == Fault.WRITTEN_BY_ANOTHER else "reads"
        return f"{deed}, which core {head.other - head.first_stamp} {verb} with no barrier between them"
