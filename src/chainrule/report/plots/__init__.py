"""The kinds of plot. Each holds its numbers and draws itself with Matplotlib."""
