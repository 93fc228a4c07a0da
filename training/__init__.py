"""Rebuilds the nets; `python -m training --help` says how."""
