"""Tools for learners: the diagnosis of their own backpropagation, and the walkthrough."""
