"""Carrying out a recipe: its trials, and the blend that it chooses."""
