"""One module for each export format; `registry.py` lists them."""
