"""Epilogue kernels: elementwise functions that run on a row block while it is in the L1 cache."""

from chainrule.backprop.engine import BatchSetting, CostTerm, UnitEpilogue, WeightEpilogue
from chainrule.engines.native.abi import BlockField, JobField, ResultField, load_job_pointer
from chainrule.engines.native.tracing import Instructions, TracingContext, emit_instruction
from chainrule.engines.native.workspace import Workspace
from chainrule.formulas import tape
from chainrule.formulas.tape import FUNCTIONS, OPERATORS
from chainrule.jit.elementary import SimdMath
from chainrule.jit.function import Variable
from chainrule.jit.kernel import KernelBuilder, KernelCall, kernel_template
from chainrule.jit.scalars import Int, Pointer, Value
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector, IntVector, Mask, VectorLike
from chainrule.utils.arithmetic import round_up

# A longer epilogue is not emitted once for each vector of a register tile.
MAX_SHORT_EPILOGUE_LENGTH = 16
MAX_PREFETCH_ROWS = 48


class EpilogueEmitter:
    """Emits the operations that a `TracingContext` recorded, one method for each.

    Create it before the loops that it serves: loop-invariant code is inserted at that position.
    """

    def __init__(self, kernel: KernelBuilder, simd: SimdMath) -> None:
        self.kernel = kernel
        self.simd = simd
        self._preheader = kernel.save_insertion_point()
        self._accumulators: dict[int, Variable[FloatVector]] = {}

    def replay(self, instructions: Instructions) -> None:
        """Emit ``instructions``. Those that use only constants and settings go before the loops."""
        invariant_ids: set[int] = set()

        def emit(operation: str, *operands: object) -> object:
            is_invariant = operation in ("load_constant", "load_setting") or (
                operation in OPERATORS
                and all(id(x) in invariant_ids or not isinstance(x, Value) for x in operands)
            )
            if not is_invariant:
                return emit_instruction(self.kernel, self.simd, self, operation, *operands)
            with self.kernel.insert_at(self._preheader):
                result = emit_instruction(self.kernel, self.simd, self, operation, *operands)
            invariant_ids.add(id(result))
            return result

        tape.replay(instructions, emit)

    def _get_setting_pointer(self, setting: int) -> Pointer:
        return self.kernel.get_frame_pointer(BlockField.SETTINGS, "double") + setting

    def load_setting(self, setting: int) -> FloatVector:
        with self.kernel.insert_at(self._preheader):
            return self.simd.broadcast(self._get_setting_pointer(setting))

    def accumulate(self, term: int, value: VectorLike) -> None:
        if term not in self._accumulators:
            with self.kernel.insert_at(self._preheader):
                self._accumulators[term] = Variable(self.simd.make_constant(0))
        self._accumulators[term].set(self._accumulators[term].get() + value)

    def flush_totals(self, slot_offset: Int, valid_lanes: Mask | None = None) -> None:
        """Add the accumulated cost terms to this kernel's partial sum number ``slot_offset``."""
        slot = self.kernel.get_int("first_slot") + slot_offset
        for term, accumulator in self._accumulators.items():
            totals = load_job_pointer(self.kernel, JobField.TOTALS, "double")
            value = accumulator.get()
            if valid_lanes is not None:
                value = self.simd.where(valid_lanes, value, 0)
            self.simd.add_to_double(totals + (slot * len(CostTerm) + term), value)


class UnitEmitter(EpilogueEmitter):
    """Emits an epilogue on vectors of the ``column_count`` units from ``first_column``.

    Each value of ``simd`` holds one register of columns for each of one or two rows.
    """

    def __init__(
        self, kernel: KernelBuilder, simd: SimdMath, first_column: Int, column_count: Int
    ) -> None:
        super().__init__(kernel, simd)
        self._row_simd = SimdBuilder(kernel)
        self._first_column = first_column
        self._column_count = column_count
        self._padded_parameters: dict[str, Pointer] = {}

    def apply(
        self,
        instructions: Instructions,
        values: list[FloatVector],
        rows: list[Int],
        column: Int,
        vector: int = 0,
    ) -> None:
        """Emit the epilogue on the ``values`` of ``rows``, ``vector`` vectors after ``column``."""
        self._values = values
        self._rows = rows
        self._column = column
        self._column_offset = vector * self.kernel.lane_count
        self.replay(instructions)

    def _get_buffer_pointers(self, name: str) -> list[Pointer]:
        buffer = self.kernel.get_pointer(name)
        stride = self.kernel.get_int(f"{name}_stride")
        return [buffer + row * stride + self._column + self._column_offset for row in self._rows]

    def load_result(self) -> FloatVector:
        return self.simd.concatenate(self._values)

    def load_buffer(self, name: str) -> FloatVector:
        return self.simd.concatenate([*map(self._row_simd.load, self._get_buffer_pointers(name))])

    def store(self, name: str, value: VectorLike) -> None:
        for index, pointer in enumerate(self._get_buffer_pointers(name)):
            part = self._row_simd.extract_part(self.simd.to_vector(value), index)
            self._row_simd.store(pointer, part)

    def load_parameter(self, name: str) -> FloatVector:
        """Load from a padded copy of the parameter's columns, since the parameter has none."""
        kernel = self.kernel
        simd = self._row_simd
        if name not in self._padded_parameters:
            with kernel.insert_at(self._preheader):
                source = kernel.get_pointer(name) + self._first_column
                copy_offset = kernel.get_int("padded_width") * len(self._padded_parameters)
                padded_copy = kernel.get_frame_pointer(BlockField.PARAMETER_SCRATCH) + copy_offset
                with kernel.for_range(0, self._column_count, kernel.lane_count) as column:
                    vector = simd.load_partial(source + column, self._column_count - column)
                    simd.store(padded_copy + column, vector)
                self._padded_parameters[name] = padded_copy + (0 - self._first_column)
        pointer = self._padded_parameters[name] + self._column + self._column_offset
        return self.simd.concatenate([simd.load(pointer)])

    def get_noise_position(self) -> IntVector:
        kernel = self.kernel
        first_row = kernel.get_frame_int(BlockField.BATCH_OFFSET)
        start = kernel.get_int("noise_start") + self._column + self._column_offset
        stride = kernel.get_int("noise_row_stride")
        starts = [(first_row + row) * stride + start for row in self._rows]
        return self.simd.concatenate([*map(self._row_simd.make_int32_range, starts)])

    def load_noise_key(self) -> IntVector:
        kernel = self.kernel
        with kernel.insert_at(self._preheader):
            pointer = self._get_setting_pointer(BatchSetting.NOISE_KEY)
            key = kernel.emit(f"load double, ptr {pointer}")
            return self.simd.splat_int32(Int(kernel, kernel.emit(f"fptosi double {key} to i64")))


class TracedUnitEpilogue:
    """The recording of ``epilogue`` for a result of ``width`` columns.

    It processes full vectors, so it may write up to one vector past a row block. That lands in
    padding, or in a later group or branch, which is written afterwards.
    """

    def __init__(self, workspace: Workspace, width: int, epilogue: UnitEpilogue) -> None:
        context = TracingContext(workspace, width)
        epilogue(context, context.load_result())
        self._machine = workspace.machine
        self._rows_per_step = min(workspace.block_size, 2)
        self.instructions = context.instructions
        padded_width = round_up(width, workspace.machine.lane_count)
        self.arguments = context.arguments | {"padded_width": padded_width}
        operations = [operation for operation, _ in self.instructions]
        workspace.parameter_scratch_size = max(
            workspace.parameter_scratch_size, padded_width * operations.count("load_parameter")
        )
        self.is_short = len(operations) <= MAX_SHORT_EPILOGUE_LENGTH and all(
            operation in ("where", "abs") or operation not in FUNCTIONS for operation in operations
        )

    def bind(self) -> KernelCall:
        """Return the kernel that runs the epilogue on the row block that the frame describes."""
        return _unit_epilogue_kernel(
            self._machine, self.instructions, self._rows_per_step, **self.arguments
        )


@kernel_template
def _unit_epilogue_kernel(
    kernel: KernelBuilder, instructions: Instructions, rows_per_step: int
) -> None:
    first_row = kernel.get_frame_int(ResultField.ROW)
    row_count = kernel.get_frame_int(ResultField.ROW_COUNT)
    first_column = kernel.get_frame_int(ResultField.COLUMN)
    column_count = kernel.get_frame_int(ResultField.COLUMN_COUNT)
    results = kernel.get_frame_pointer(ResultField.VALUES)
    stride = kernel.get_frame_int(ResultField.ROW_STRIDE)
    emitter = UnitEmitter(kernel, SimdMath(kernel, rows_per_step), first_column, column_count)
    with kernel.for_range(0, row_count, rows_per_step) as step_row:
        # An odd last row is paired with itself.
        offsets = [(step_row + offset).minimum(row_count - 1) for offset in range(rows_per_step)]
        rows = [first_row + offset for offset in offsets]
        result_rows = [results + offset * stride for offset in offsets]
        with kernel.for_range(0, column_count, kernel.lane_count) as column:
            values = [SimdBuilder(kernel).load(result_row + column) for result_row in result_rows]
            emitter.apply(instructions, values, rows, first_column + column)


class _WeightEmitter(EpilogueEmitter):
    """Emits an epilogue on consecutive elements of a parameter."""

    def __init__(self, kernel: KernelBuilder, register_count: int) -> None:
        # Short rows defeat the hardware prefetcher, so prefetch the next row block or, in a tall
        # block, a later row. Past a parameter that is one long row lies unrelated memory, which
        # another core may be using.
        row_count = kernel.get_frame_int(ResultField.ROW_COUNT)
        row_distance = (row_count > MAX_PREFETCH_ROWS).select(2, row_count)
        self._prefetch_distance = (row_count > 1).select(row_distance * kernel.get_int("width"), 0)
        super().__init__(kernel, SimdMath(kernel, register_count))

    def apply(
        self, instructions: Instructions, result: Pointer, index: Int, count: Int | None = None
    ) -> None:
        """Emit ``count`` elements (all lanes if None) of ``result``, at the flat ``index``."""
        self._result = result
        self._index = index
        self._count = count
        self._pending_stores: list[tuple[Pointer, FloatVector]] = []
        self.replay(instructions)
        self.simd.store_partial(self._pending_stores, count)

    def load_result(self) -> FloatVector:
        return self.simd.load_partial(self._result, self._count)

    def load_parameter(self, name: str) -> FloatVector:
        parameter = self.kernel.get_pointer(name)
        with self.kernel.insert_at(self._preheader):
            later_elements = parameter + self._prefetch_distance
        (later_elements + self._index).prefetch(for_write=True)
        return self.simd.load_partial(parameter + self._index, self._count)

    def store(self, name: str, value: VectorLike) -> None:
        pointer = self.kernel.get_pointer(name) + self._index
        self._pending_stores.append((pointer, self.simd.to_vector(value)))

    def is_first_block(self) -> Mask:
        offset = self.kernel.get_frame_int(BlockField.BATCH_OFFSET).minimum(1)
        return self.simd.to_float(self.simd.splat_int32(offset)) == 0


def bind_weight_epilogue(
    workspace: Workspace, shape: tuple[int, int], slot_count: int, epilogue: WeightEpilogue
) -> KernelCall:
    """Return the kernel that runs ``epilogue`` on a row block of a parameter of ``shape``.

    It accesses exactly the row block's elements, because parameters have no padding. The other
    lanes load as 0, so they add nothing to the ``slot_count`` partial sums of the cost.
    """
    height, width = shape
    context = TracingContext(workspace, height * width)
    epilogue(context, context.load_result())
    return _weight_epilogue_kernel(
        workspace.machine,
        context.instructions,
        width=width,
        first_slot=workspace.reserve_total_slots(slot_count),
        **context.arguments,
    )


@kernel_template
def _weight_epilogue_kernel(kernel: KernelBuilder, instructions: Instructions) -> None:
    width = kernel.get_int("width")
    values = kernel.get_frame_pointer(ResultField.VALUES)
    row_stride = kernel.get_frame_int(ResultField.ROW_STRIDE)
    row_count = kernel.get_frame_int(ResultField.ROW_COUNT)
    column_count = kernel.get_frame_int(ResultField.COLUMN_COUNT)
    first_row = kernel.get_frame_int(ResultField.ROW)
    first_index = first_row * width + kernel.get_frame_int(ResultField.COLUMN)
    # A contiguous row block is processed as one long row.
    is_contiguous = column_count.equals(width) & row_stride.equals(width)
    run_count = is_contiguous.select(1, row_count)
    run_length = is_contiguous.select(row_count * column_count, column_count)
    # Two vectors at a time halve the loop's overhead and its prefetches.
    pair_emitter = _WeightEmitter(kernel, 2)
    remainder_emitter = _WeightEmitter(kernel, 1)
    paired_length = run_length.round_down(2 * kernel.lane_count)
    with kernel.for_range(0, run_count) as row:
        row_values = values + row * row_stride
        row_index = first_index + row * width
        with kernel.for_range(0, paired_length, 2 * kernel.lane_count) as column:
            pair_emitter.apply(instructions, row_values + column, row_index + column)
        with kernel.for_range(paired_length, run_length, kernel.lane_count) as column:
            count = run_length - column
            remainder_emitter.apply(instructions, row_values + column, row_index + column, count)
    for emitter in pair_emitter, remainder_emitter:
        emitter.flush_totals(kernel.get_frame_int(ResultField.INDEX))
