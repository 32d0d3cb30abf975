"""Fits to many sequences of inputs, each of which starts from rest."""
