"""One file a split strategy."""
