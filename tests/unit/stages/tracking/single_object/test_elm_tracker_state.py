import msgspec
import numpy as np
import pytest

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.types import FrameAnalysis, FrameInfo, PredictedState
from finwake.stages.tracking.single_object.base import FrameContext, TrackQuery
from finwake.stages.tracking.single_object.registry import create_tracker


def copy_through_msgpack(value):
    def encode_array(array):
        assert isinstance(array, np.ndarray)
        return array.tobytes(), array.dtype.str, array.shape

    data = msgspec.msgpack.encode(value, enc_hook=encode_array)
    return msgspec.msgpack.decode(
        data,
        type=type(value),
        dec_hook=lambda _, parts: np.frombuffer(parts[0], parts[1]).reshape(parts[2]),
    )


def track_target(method, scene, copy_state):
    tracker = create_tracker(TrackerConfig(method=method))
    classifier, state, boxes = tracker.create_classifier(), None, [scene.get_ground_truth(0)[0].box]
    for index in range(8):
        frame = FrameInfo(index, index, index / scene.fps, *scene.size)
        context = FrameContext(scene.render_frame(index), frame, FrameAnalysis(None, False))
        if state is None:
            state, batch = tracker.initialize_target(context, 1, boxes[0])
        else:
            prediction = PredictedState(1, boxes[-1], np.array(boxes[-1:], "f4"), np.ones(1, "f4"))
            (measurement,) = tracker.locate_targets(
                context, [state], [TrackQuery(prediction, 0, [])]
            )
            boxes.append(measurement.box)
            batch = tracker.update_appearance(context, state, 1, measurement)
        if batch:
            beta = classifier.partial_fit(batch.hidden_activations, batch.targets, batch.weights)
            tracker.set_classifier_weights(state, beta)
        state, classifier = copy_state(state), copy_state(classifier)
    return boxes


@pytest.mark.parametrize("method", ["hog-elm", "colour-elm"])
def test_serializing_state_in_every_frame_does_not_change_boxes(reef, method):
    expected = track_target(method, reef, lambda state: state)
    assert len(set(expected)) == 8
    assert track_target(method, reef, copy_through_msgpack) == expected
