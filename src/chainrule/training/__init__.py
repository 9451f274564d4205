"""The epoch loop, its configuration, callbacks and checkpoints, and L-BFGS."""
