"""Fish detection."""
