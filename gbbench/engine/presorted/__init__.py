"""Finding cuts among feature values that are sorted once."""
