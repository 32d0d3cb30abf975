"""The saved forms of networks and streams."""
