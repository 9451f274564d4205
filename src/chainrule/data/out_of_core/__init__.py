"""Datasets that are larger than memory: memory maps, Parquet files and Dask collections."""

from chainrule.data.out_of_core.dispatch import (
    accept_lazy_input,
    collect_rows,
    is_lazy,
    map_partitions,
    open_dataset,
)

__all__ = ["accept_lazy_input", "collect_rows", "is_lazy", "map_partitions", "open_dataset"]
