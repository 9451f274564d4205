"""The source for a dataset that is larger than memory."""

import logging

from chainrule.data.out_of_core.dataset import (
    NO_ROWS,
    PartitionedDataset,
    StoredExamples,
)
from chainrule.data.out_of_core.partition import EncodeFunction
from chainrule.data.validation import ZERO_WEIGHT_MESSAGE
from chainrule.training.sources.out_of_core import OutOfCoreSource
from chainrule.training.sources.stream import StreamSource
from chainrule.utils.array_types import IndexArray

_logger = logging.getLogger(__name__)


def create_out_of_core_source(
    dataset: PartitionedDataset, encode: EncodeFunction, excluded_rows: IndexArray = NO_ROWS
) -> OutOfCoreSource:
    """Validate and ``encode`` every row, and return all but the sorted ``excluded_rows``."""
    encoded = dataset.encode_rows(encode, excluded_rows)
    if isinstance(encoded, StoredExamples):
        source: OutOfCoreSource = StreamSource(encoded)
    else:
        from chainrule.training.sources.cluster import ClusterSource  # Dask is optional

        source = ClusterSource(encoded)
    if not source.total_weight:
        raise ValueError(ZERO_WEIGHT_MESSAGE)
    _logger.info("Training on %d rows through a %s.", source.row_count, type(source).__name__)
    return source
