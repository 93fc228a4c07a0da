"""CPU time, latency and memory of each user interface, compared with a baseline."""
