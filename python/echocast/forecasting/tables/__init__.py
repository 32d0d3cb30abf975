"""From files and frames to evenly spaced series. It knows nothing of networks."""
