"""Encoders: columns that are learnt before the first round, and stored in the model."""
