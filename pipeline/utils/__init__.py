"""File, CSV, network and time helpers that the other packages share."""
