"""The two papers' experiments. Each is `python -m benchmarks.papers.NAME DATA`."""
