"""Selects the kernels for each matmul of a dense or grouped layer."""

from chainrule.backprop.block_size import MAX_EXACT_BLOCK_ROWS
from chainrule.engines.native.epilogues import TracedUnitEpilogue
from chainrule.engines.native.matmul import direct, direct_gradient, few_rows, zero_skipping
from chainrule.engines.native.matmul.blocked import bind_blocked_matmul
from chainrule.engines.native.matmul.blocking import choose_microkernel, create_matmul_tiling
from chainrule.engines.native.matmul.density_dispatch import bind_density_dispatch
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.matmul.scale_dispatch import bind_scale_dispatch
from chainrule.engines.native.tiling import EpilogueBinder
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.kernel import KernelCall
from chainrule.jit.microkernels.dense import Microkernel


def bind_unit_matmul(
    workspace: Workspace,
    left: MatmulOperand,
    right: MatmulOperand,
    group_count: int,
    epilogue: TracedUnitEpilogue,
    reads_raw_inputs: bool,
) -> KernelCall:
    """Return the kernel of a forward or backward matmul, with a result row for each example."""
    machine = workspace.machine
    depth = left.group_stride  # the groups lie side by side
    width = right.size
    has_dot_columns = direct.count_dot_columns(machine, depth, width) > 0
    max_few_rows = 1 if direct.is_suitable(machine, depth, width) else MAX_EXACT_BLOCK_ROWS
    # The order of a prediction's sums must not depend on the row count.
    needs_dot_columns = has_dot_columns and not right.is_depth_contiguous
    if workspace.block_size <= max_few_rows and not needs_dot_columns:
        return few_rows.bind_few_rows_matmul(workspace, left, right, group_count, epilogue.bind())

    def bind_with(microkernel: Microkernel) -> KernelCall:
        is_exact = microkernel.terms_per_element == 1
        column_split_max_rows = 0
        if is_exact and direct.is_suitable(machine, depth, width):
            call = direct.bind_direct_matmul(workspace, left, right, depth, group_count, epilogue)
        else:
            tiling = create_matmul_tiling(microkernel, depth, width, None, group_count)
            column_split_max_rows = tiling.column_split_max_rows
            call = bind_blocked_matmul(
                workspace, microkernel, left, right, depth, tiling, epilogue.bind()
            )
        variant = zero_skipping.plan_variant(microkernel, left, right, depth)
        if variant is None or group_count > 1 or has_dot_columns:
            return call
        tiling = zero_skipping.create_unit_tiling(variant, column_split_max_rows)
        skipping = zero_skipping.bind_zero_skipping_matmul(
            workspace, variant, tiling, epilogue.bind()
        )
        return bind_density_dispatch(
            workspace, microkernel, call, [(variant, skipping)], column_split_max_rows
        )

    microkernel = choose_microkernel(workspace, depth, width)
    if reads_raw_inputs and microkernel.has_scales:
        exact_call = bind_with(Microkernel(machine))
        return bind_scale_dispatch(workspace, left, bind_with(microkernel), exact_call)
    return bind_with(microkernel)


def bind_weight_gradient(
    workspace: Workspace,
    inputs: MatmulOperand,
    deltas: MatmulOperand,
    group_count: int,
    bind_epilogue: EpilogueBinder,
) -> KernelCall:
    """Return the kernel of ``inputs.T @ deltas``, summed over the rows of a block or shard."""
    machine = workspace.machine
    height = inputs.size
    width = deltas.size
    depth = workspace.shard_size or workspace.block_size
    microkernel = choose_microkernel(workspace, height, width)
    is_exact = microkernel.terms_per_element == 1
    if is_exact and direct.is_suitable(machine, max(height, width), min(height, width)):
        # Two classes of depth, so that few batch sizes compile another tile.
        tile = direct_gradient.choose_gradient_tile(machine, height, width, 64 if depth > 16 else 4)
        tiling = direct_gradient.create_gradient_tiling(
            machine, tile, height, width, depth, group_count
        )
        call = direct_gradient.bind_direct_gradient(
            workspace, tile, inputs, deltas, *bind_epilogue(tiling)
        )
    else:
        tiling = create_matmul_tiling(microkernel, workspace.block_size, width, height, group_count)
        call = bind_blocked_matmul(
            workspace, microkernel, inputs, deltas, None, *bind_epilogue(tiling)
        )
    if group_count > 1:
        return call

    alternatives = []
    for variant in (
        zero_skipping.plan_variant(microkernel, inputs, deltas, depth),
        zero_skipping.plan_variant(microkernel, deltas, inputs, depth, transposes_result=True),
    ):
        if variant:
            tiling, epilogue = bind_epilogue(zero_skipping.create_gradient_tiling(variant))
            skipping = zero_skipping.bind_zero_skipping_matmul(workspace, variant, tiling, epilogue)
            alternatives.append((variant, skipping))
    return bind_density_dispatch(workspace, microkernel, call, alternatives, None)
