"""The settings of EchoStateNetwork, its callers' arrays, and its summaries."""
