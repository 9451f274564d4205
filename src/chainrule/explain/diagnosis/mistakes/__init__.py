"""Catalogs of known mistakes. Each is named only if it reproduces the results of the code."""
