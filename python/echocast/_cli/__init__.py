"""The `echocast` command."""
