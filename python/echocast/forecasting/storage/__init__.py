"""The saved form of a Forecaster, today's and the earlier ones."""
