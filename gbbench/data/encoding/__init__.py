"""Frames and arrays, turned into the matrix of floats that the engine takes."""
