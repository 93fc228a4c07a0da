"""The `finwake` command."""
