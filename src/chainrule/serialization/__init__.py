"""Model files and pickles: the stored names, the file format and its migrations."""
