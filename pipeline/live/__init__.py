"""A live run: its own capture and recorder, and what joins them to the other stages."""
