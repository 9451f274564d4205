"""A trace step by step: as text, as an offline page, and in Jupyter. See `document.Walkthrough`."""
