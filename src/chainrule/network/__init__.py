"""The public `Network`, with its trace, Θ notation and gradient check."""
