"""How to call the code of a learner: its functions, their arguments, and the array layouts."""
