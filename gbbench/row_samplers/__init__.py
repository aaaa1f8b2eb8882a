"""One file a row sampler."""
