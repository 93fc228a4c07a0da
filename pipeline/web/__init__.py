"""What the console and review share: the HTTP server, its authentication and static files."""
