"""The engines on PyTorch tensors, without autograd: eager operations and fused CUDA kernels."""
