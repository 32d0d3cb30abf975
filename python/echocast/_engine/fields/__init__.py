"""Spatial fields: how one is cut into patches, and what follows from that."""
