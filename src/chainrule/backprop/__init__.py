"""The backpropagation algorithm, written once over the `Engine` protocol."""
