"""Writes a survey of one or more dives in the formats of repositories and statistics tools."""
