"""The training report: one offline HTML page, and its plots."""
