"""A fitted model: its members, how they combine, what can be read from it, and its file."""
