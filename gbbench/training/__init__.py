"""The round loop, and what watches it."""
