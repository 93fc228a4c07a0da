"""Progress bars, which appear only on a terminal and are erased when they close."""

import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

tqdm.monitor_interval = 0  # its monitor is a thread, and the supervisor forks
# tqdm's default lock is a multiprocessing one, which starts a resource tracker process.
tqdm.set_lock(threading.RLock())

suspend_progress_bars = tqdm.external_write_mode


def create_progress_bar(
    description: str,
    items: Iterable[Any] | None = None,
    total: int | None = None,
    unit: str = "frames",
) -> tqdm[Any]:
    return tqdm(items, description, total, leave=False, disable=None, unit=f" {unit}")
