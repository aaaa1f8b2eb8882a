"""From feature values to bins."""
