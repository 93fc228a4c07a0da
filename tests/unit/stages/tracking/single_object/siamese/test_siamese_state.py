import msgspec
import numpy as np

from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.types import FrameAnalysis, FrameInfo, PredictedState
from finwake.stages.tracking.single_object.base import FrameContext, TrackQuery
from finwake.stages.tracking.single_object.siamese.tracker import SiameseTracker, TargetState


def encode_array(array):
    return array.dtype.str, array.shape, array.tobytes()


def decode_array(_, value):
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape)


def test_serialized_state_gives_identical_measurements():
    scene = Scene([SimulatedFish(lambda time_s: (200 + 90 * time_s, 180), 70, 1)], duration_s=0.5)
    contexts = [
        FrameContext(image, FrameInfo(index, index, time_s, 640, 360), FrameAnalysis(None, False))
        for index, (time_s, image) in enumerate(scene)
    ]

    def track_target(is_serialized):
        tracker, box = SiameseTracker(TrackerConfig()), scene.get_ground_truth(0)[0].box
        (state, _), results = tracker.initialize_target(contexts[0], 1, box), []
        for context in contexts[1:]:
            if is_serialized:
                data = msgspec.msgpack.encode(state, enc_hook=encode_array)
                state = msgspec.msgpack.decode(data, type=TargetState, dec_hook=decode_array)
                tracker = SiameseTracker(TrackerConfig())
            prediction = PredictedState(1, box, np.array([box], np.float32), np.ones(1))
            (measurement,) = tracker.locate_targets(
                context, [state], [TrackQuery(prediction, 0, [])]
            )
            tracker.update_appearance(context, state, 1, measurement)
            box = measurement.box
            results.append((box, measurement.confidence))
        assert state.snapshots
        return results

    assert track_target(is_serialized=True) == track_target(is_serialized=False)
