"""Takes later rows into a fit."""
