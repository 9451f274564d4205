"""What the commands do: training from a file, and applying a saved model to files.

Nothing here prints. Error messages name the command line's options.
"""
