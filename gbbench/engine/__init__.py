"""What runs a fit. Parts call it through `fit.py`, and need know nothing else here."""
