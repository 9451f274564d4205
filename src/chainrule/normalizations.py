"""The built-in normalizations, re-exported from `chainrule.formulas.normalizations`."""

from chainrule.formulas.normalizations import *  # noqa: F403
