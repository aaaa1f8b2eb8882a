"""One file a booster."""
