"""One module per subcommand, each defining a Click command with the module's name."""
