"""Choosing the layout of a spatial field, and fitting to its patches."""
