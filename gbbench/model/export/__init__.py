"""A model in other libraries' formats. What a format cannot hold is refused, never dropped."""
