"""Sources of training examples: memory, disk or a Dask cluster."""
