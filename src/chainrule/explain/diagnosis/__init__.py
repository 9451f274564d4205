"""Diagnosis of a learner's own backpropagation. `api.diagnose` is the entry point.

`calling` finds out how to call the learner's code. `mistakes` reproduces its results with known
mistakes. `examination` turns those findings into a verdict for one calling convention, and `search`
selects the convention that explains the code best.
"""
