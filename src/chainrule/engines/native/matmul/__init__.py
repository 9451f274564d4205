"""The matrix multiplication kernels of the native engine."""
