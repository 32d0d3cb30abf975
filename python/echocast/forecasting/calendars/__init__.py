"""Holidays, and what else the models read of a series' dates."""
