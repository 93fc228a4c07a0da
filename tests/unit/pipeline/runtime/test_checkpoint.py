import pickle
from dataclasses import fields, is_dataclass

import msgspec
import numpy as np
import pytest

from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.pipeline.runtime.in_process import InProcessFrameBuffer, dispatch_message
from finwake.pipeline.runtime.serialization import deserialize_state
from finwake.pipeline.runtime.topology import TRACKING_STAGES
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import CapturedFrame
from finwake.stages.core.types import FrameInfo, StartTrackCommand
from finwake.stages.tracking.single_object.registry import TRACKERS
from finwake.stages.workers.learner import LearnerState


def assert_identical(restored, original, path):
    """A NumPy scalar fails, because the restored Python number would round differently."""
    if not (type(original) is int and type(restored) is float):
        assert type(restored) is type(original), path
    if is_dataclass(original) or isinstance(original, msgspec.Struct):
        get_fields = fields if is_dataclass(original) else msgspec.structs.fields
        for name in (field.name for field in get_fields(original)):
            assert_identical(getattr(restored, name), getattr(original, name), f"{path}.{name}")
    elif isinstance(original, dict):
        assert_identical(list(restored.items()), list(original.items()), path)
    elif isinstance(original, list | tuple):
        for pair in zip(restored, original, strict=True):
            assert_identical(*pair, f"{path}[]")
    elif isinstance(original, np.ndarray):
        np.testing.assert_array_equal(restored, original, path, strict=True)
    else:
        assert restored == original, path


@pytest.mark.parametrize("method", TRACKERS)
def test_every_stage_state_survives_checkpoint_exactly(tmp_path, method):
    scene = Scene(
        [SimulatedFish(lambda t: (55 + 40 * t, 60), 50, 3)], size=(192, 120), duration_s=0.5
    )
    config, frame_buffer = TrackerConfig(method=method, discover=True), InProcessFrameBuffer()
    stages = {name: create(config, frame_buffer) for name, create in TRACKING_STAGES.items()}
    checkpoint_file = CheckpointFile(tmp_path, "stage")
    for index, (time_s, image) in enumerate(scene):
        if index >= 8:  # hides the fish for long enough that recognition searches for it
            image, time_s = np.full_like(image, 120), time_s + 0.1 * (index - 8)
        frame_buffer.write_image(frame := FrameInfo(index, index, time_s, 192, 120), image)
        commands = [] if index else [StartTrackCommand(scene.get_ground_truth(0)[0].box)]
        dispatch_message(CapturedFrame(frame, commands), stages)
        for name, stage in stages.items():
            checkpoint_file.save_state(stage.get_state())
            restored = checkpoint_file.load_state(stage.get_state_type(config))
            assert_identical(restored, stage.get_state(), name)
    assert stages["recognition"].get_state().search_scheduler.search_count


def test_state_decoder_rejects_pickle():
    with pytest.raises(msgspec.DecodeError):
        deserialize_state(pickle.dumps(LearnerState({}, {})), LearnerState)
