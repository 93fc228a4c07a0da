"""Run status, track events and Prometheus metrics."""
