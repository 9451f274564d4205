"""The engines that execute the backpropagation step, and the `Model` that dispatches to them."""
