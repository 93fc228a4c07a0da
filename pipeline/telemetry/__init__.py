"""Decodes vehicle telemetry from live links and logs, and aligns it with video."""
