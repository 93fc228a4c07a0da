"""Labeled sequences, baselines, resource measurement and the live harness that benchmarks share."""
