"""The built-in schedules, re-exported from `chainrule.formulas.schedules`."""

from chainrule.formulas.schedules import *  # noqa: F403
