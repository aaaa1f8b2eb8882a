"""One file a split criterion."""
