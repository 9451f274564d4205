"""The innermost routines of a matrix multiplication: register tiles and operand packing."""
