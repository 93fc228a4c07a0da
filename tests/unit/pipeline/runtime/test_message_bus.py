import numpy as np
from hypothesis import given
from hypothesis.extra import numpy as strategies

from finwake.pipeline.runtime.message_bus import decode_message
from finwake.pipeline.runtime.serialization import serialize
from finwake.stages.core.messages import CapturedFrame, TrainingResult
from finwake.stages.core.types import FrameInfo, StartTrackCommand, StopTrackCommand

DTYPES = strategies.floating_dtypes() | strategies.boolean_dtypes()


@given(strategies.arrays(DTYPES, strategies.array_shapes(min_side=0)))
def test_round_trip_preserves_array_values_and_memory_order(array):
    for original in (array, array.T, array.T[::2]):
        decoded = decode_message(serialize(TrainingResult(3, {7: original}, {}))).output_weights[7]
        np.testing.assert_array_equal(decoded, original, strict=True)
        assert decoded.flags.fnc == original.flags.fnc


def test_round_trip_preserves_message_type():
    commands = [StartTrackCommand((1.5, 2, 3, 4), "wrasse"), StopTrackCommand(4)]
    message = CapturedFrame(FrameInfo(1, 2, 0.1, 640, 360), commands)
    assert decode_message(serialize(message)) == message
