"""Compares Finwake with baselines. docs/benchmarks.md gives each command and its results."""

import os

# Every tracker gets one thread, so that CPU times are comparable.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
