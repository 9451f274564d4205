"""A small JIT compiler on LLVM: IR builder, SIMD values, microkernels and a thread pool.

This package is the only importer of llvmlite. It has no knowledge of neural networks.
"""
