"""The values of the `blank_because` columns, which state why a measure is missing."""

import numpy as np

from finwake.stages.core.types import Array

NOT_OBSERVED = "not observed"
DISCOVERY_OFF = "discovery was off"
NO_FISH = "no fish seen"
NO_SPECIES = "no fish was named"
NO_BACKGROUND = "no background shows the camera's motion"
AT_EDGE = "cut by the picture's edge"
TOO_BRIEF = "seen too briefly"
AT_REST = "at rest"
NO_SPEED = "no speed could be measured"
NO_TURN = "no fish measured moving for two steps"
NO_PAIR = "never two fish at once"
BRIEF_PAIR = "two boxes were together too briefly"
NO_MOVING_PAIR = "never two fish measured moving at once"
NO_DISTANCE = "no position, speed or distance_m gives the distance"
NO_WIDTH = "neither width_m nor field_of_view_deg with camera_pitch_deg gives the width"
NO_ALTITUDE = "no altitude gives the width"
LINE_NEAR_HORIZON = "the counting line is too near the horizon"
NO_SIMULTANEOUS_AREA = "no frame has both a distance and a width"
NOT_MOVING = "the vehicle did not move"
LATERAL_FLOW = "the seabed passes sideways, not across the counting line"


def join_reasons(masks: dict[str, Array], row_count: int) -> Array:
    """Return, for each row, the reasons whose mask is true there, joined by semicolons."""
    bit_fields = np.zeros(row_count, int)
    for bit, mask in enumerate(masks.values()):
        bit_fields |= np.asarray(mask, int) << bit
    unique_fields, inverse_indices = np.unique(bit_fields, return_inverse=True)
    texts = [
        "; ".join(reason for bit, reason in enumerate(masks) if bit_field >> bit & 1)
        for bit_field in unique_fields
    ]
    return np.array(texts, object)[inverse_indices]
