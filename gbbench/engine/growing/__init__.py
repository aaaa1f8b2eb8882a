"""The one tree grower: which node is next, and which of its cuts wins."""
