"""Underwater image enhancement."""
