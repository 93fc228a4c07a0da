import subprocess

import av
import pytest

from finwake.stages.video.reader import VideoReader
from finwake.stages.video.recorder import VIDEO_FILE, StreamRecorder
from finwake.stages.video.streams.decoder import StreamDecoder
from finwake.stages.video.streams.ffmpeg import iter_encoded_frames


@pytest.mark.parametrize(
    ("encoding", "expected_codec"),
    [("-c:v mjpeg", "mjpeg"), ("-c:v rawvideo -pix_fmt yuyv422", "h264")],
)
def test_usb_formats_are_decoded_and_saved(tmp_path, encoding, expected_codec):
    """A file in the camera's format replaces the device."""
    command = f"ffmpeg -v error -f lavfi -i testsrc=size=160x120:rate=10 -t 1 {encoding} usb.nut"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    recorder = StreamRecorder(tmp_path)
    decoder = StreamDecoder(recorder.add_frame)
    with av.open(tmp_path / "usb.nut") as device:
        frames = list(iter_encoded_frames(device))
    times = [
        frame.time_s for encoded_frame in frames for frame in decoder.decode_frame(encoded_frame)
    ]
    recorder.close()
    assert {frame.codec for frame in frames} == {expected_codec}
    with VideoReader(tmp_path / VIDEO_FILE) as reader:
        assert times == [frame.time_s for frame in reader] == [step / 10 for step in range(10)]
