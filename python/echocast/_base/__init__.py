"""Checks, errors, seeds, progress and safe files. It knows nothing of networks."""
