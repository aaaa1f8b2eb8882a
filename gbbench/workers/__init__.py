"""The executor's back ends, and how code and data reach them."""
