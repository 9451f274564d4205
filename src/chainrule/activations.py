"""The built-in activations, re-exported from `chainrule.formulas.activations`."""

from chainrule.formulas.activations import *  # noqa: F403
