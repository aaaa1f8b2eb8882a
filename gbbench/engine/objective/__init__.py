"""A loss bound to its rows: the start value, each round's gradients, and the leaves' values."""
