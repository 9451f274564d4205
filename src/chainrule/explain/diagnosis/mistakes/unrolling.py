"""Row-major and column-major order of matrices that are passed as one vector."""

from chainrule.explain.diagnosis.options import Order
from chainrule.utils.array_types import FloatArray

ORDER_DESCRIPTIONS = {"F": "column by column", "C": "row by row"}


def get_opposite_order(order: Order) -> Order:
    return "C" if order == "F" else "F"


def reorder_entries(matrix: FloatArray, unrolled_order: Order) -> FloatArray:
    """Return ``matrix`` unrolled in ``unrolled_order`` and reshaped in the opposite order."""
    vector = matrix.ravel(unrolled_order)
    return vector.reshape(matrix.shape, order=get_opposite_order(unrolled_order))


def format_unrolling_rule(order: Order) -> str:
    return f"params.reshape(shape, order='{order}') going in, D.ravel(order='{order}') going out"
