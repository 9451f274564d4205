"""Activations, losses, optimizers and schedules, as pure functions over ``xp``."""
