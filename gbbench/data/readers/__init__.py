"""One module a file format. Each yields what the file holds and leaves its meaning to others."""
