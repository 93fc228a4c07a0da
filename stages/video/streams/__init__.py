"""Live video sources, and the decoder of their encoded frames."""
