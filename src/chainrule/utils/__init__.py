"""Parameter validation, atomic writes, aligned allocation and other shared utilities."""
