"""The built-in optimizers, re-exported from `chainrule.formulas.optimizers`."""

from chainrule.formulas.optimizers import *  # noqa: F403
