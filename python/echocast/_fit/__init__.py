"""The one training pipeline: states, factor, solve, validate."""
