"""Validation of input arrays, and datasets that are larger than memory."""
