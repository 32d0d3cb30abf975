"""The search for hyperparameters. See docs/search.md."""
