"""Long fault injection tests of `finwake live`."""
