"""Finds steps in a logger's wall clock by comparing it with the vehicle's time since boot."""

from itertools import pairwise

import numpy as np

from finwake.stages.core.types import Array

MIN_STEP_S = 0.5
# Link latency only increases the offset between the clocks, and only for a while. The minimum
# offset over this much boot time is therefore free of it.
WINDOW_S = 30.0
MIN_REBOOT_DROP_S = 1.0  # messages of different types can be out of order by less


def find_clock_steps(wall_s: Array, boot_s: Array) -> list[tuple[int, float]]:
    """Return the index of the first message after each step, and the step in seconds.

    Both arrays have one element for each message; `boot_s` is NaN for a message without that time.
    """
    indices = np.flatnonzero(boot_s > 0)
    reboots = np.flatnonzero(np.diff(boot_s[indices]) < -MIN_REBOOT_DROP_S) + 1
    steps = []
    for session in np.split(indices, reboots):
        latest_s = np.maximum.accumulate(boot_s[session])
        advancing = session[np.diff(latest_s, prepend=0) > 0]
        for sample_index, step_s in _find_session_steps(wall_s[advancing], boot_s[advancing]):
            start, stop = advancing[sample_index - 1 : sample_index + 1]
            intervals_s = np.diff(wall_s[start : stop + 1])
            steps.append((int(start + 1 + np.abs(intervals_s - step_s).argmin()), step_s))
    return steps


def _find_session_steps(wall_s: Array, boot_s: Array) -> list[tuple[int, float]]:
    offsets_s = wall_s - boot_s
    # Latency cannot move the wall clock backward, so no window extends across such a move.
    reversals = np.flatnonzero(np.diff(wall_s) < -MIN_STEP_S) + 1
    steps, segment_start = [], 0
    for first, stop in pairwise([0, *reversals, len(wall_s)]):
        first = max(first, 1)
        jumps_s = np.diff(offsets_s[first - 1 : stop])
        for index in first + np.flatnonzero(np.abs(jumps_s) > MIN_STEP_S):
            start = max(segment_start, int(np.searchsorted(boot_s, boot_s[index - 1] - WINDOW_S)))
            end = min(stop, int(np.searchsorted(boot_s, boot_s[index] + WINDOW_S)))
            step_s = float(offsets_s[index:end].min() - offsets_s[start:index].min())
            # After a step, the very next message has the new offset.
            is_abrupt = abs(jumps_s[index - first] - step_s) < max(MIN_STEP_S, abs(step_s) / 2)
            if abs(step_s) > MIN_STEP_S and is_abrupt:
                steps.append((int(index), step_s))
                segment_start = int(index)
    return steps
