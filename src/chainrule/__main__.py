"""`python -m chainrule` is the `chainrule` command."""

from chainrule.cli.app import run

if __name__ == "__main__":
    run()
