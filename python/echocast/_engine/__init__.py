"""A trained model, its state, and the calls into the extension that run it."""
