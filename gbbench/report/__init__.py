"""Figures, statistics, Markdown and HTML."""
