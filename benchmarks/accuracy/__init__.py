"""Tracking, detection and analysis accuracy."""
