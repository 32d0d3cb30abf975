"""The spectral radius of a matrix, and scaling to one."""
