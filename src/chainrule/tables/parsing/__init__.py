"""Inference of a column schema from raw cells, and conversion of the cells by that schema."""
