"""One file a family of metrics. They run every round, so most skip scikit-learn's input checks."""
