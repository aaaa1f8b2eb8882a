"""What sweeps and comparisons share: spaces, folds, the search, its journal and its mirror."""
