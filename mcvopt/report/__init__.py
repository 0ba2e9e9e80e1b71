"""Showing a run: the summary, progress, figures and the report."""
