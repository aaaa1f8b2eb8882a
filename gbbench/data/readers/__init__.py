"""Files of each format, and what their text means."""
