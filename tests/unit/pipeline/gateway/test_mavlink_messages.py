import pytest
from pymavlink.dialects.v20 import common

from finwake.pipeline.gateway.mavlink_messages import create_description_message
from finwake.pipeline.runtime.messages import CaptureStatus

STREAM_INFORMATION_ID = common.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION


@pytest.mark.parametrize(
    ("codec", "pilot_stream", "expected_encoding"),
    [
        ("h264", "5600", common.VIDEO_STREAM_ENCODING_H264),
        ("hevc", "5600", common.VIDEO_STREAM_ENCODING_H265),
        ("", "5600", None),
        ("mjpeg", "5600", None),
        ("h264", None, None),
    ],
)
def test_stream_is_advertised_only_if_named_and_its_codec_is_known(
    codec, pilot_stream, expected_encoding
):
    capture = CaptureStatus(codec=codec)
    message = create_description_message(STREAM_INFORMATION_ID, capture, pilot_stream, 0)
    assert (message and message.encoding) == expected_encoding


@pytest.mark.parametrize(("pilot_stream", "stream_flag"), [(None, 0), ("5600", 256)])
def test_camera_has_capture_and_tracking_flags(pilot_stream, stream_flag):
    message_id = common.MAVLINK_MSG_ID_CAMERA_INFORMATION
    message = create_description_message(message_id, CaptureStatus(), pilot_stream, 0)
    assert message.flags == 1 | 512 | 1024 | stream_flag
