"""Camera motion estimation and frame history."""
