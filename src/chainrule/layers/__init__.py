"""Layers, their operations, architectures and weight initializers."""
