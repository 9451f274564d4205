"""The built-in losses, re-exported from `chainrule.formulas.losses`."""

from chainrule.formulas.losses import *  # noqa: F403
