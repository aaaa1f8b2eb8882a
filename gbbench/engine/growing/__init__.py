"""The one tree grower: which node is next (growth), and where it is split (best_split)."""
