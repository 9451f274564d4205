"""The ``chainrule`` command: argument parsing and printing. The work is in `chainrule.workflow`.

Each command imports the numerical libraries in its body, so that ``--help`` loads none of them.
"""
