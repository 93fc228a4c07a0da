"""Video and image input and output."""
