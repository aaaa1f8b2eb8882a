"""Derivatives of a loss from its value alone."""
