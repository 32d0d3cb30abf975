"""From arrays to forecasts. It knows nothing of pandas."""
