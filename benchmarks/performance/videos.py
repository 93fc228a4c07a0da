"""Synthetic videos of any duration, and the cost of tracking and decoding them."""

import csv
import sys
from pathlib import Path

import av

from benchmarks.common.harness import FINWAKE_EXECUTABLE
from benchmarks.common.resources import ResourceUsage, measure_command
from finwake.pipeline.utils.files import write_atomically
from finwake.simulators.scene.scenarios import create_school_scene
from finwake.stages.video.writer import write_video

FPS = 30
# Frame size, fish count, and the seconds after which the scene reverses.
VIDEO_SPECS = {
    "480p": ((640, 480), 1, 5),
    "1080p": ((1920, 1080), 1, 2),
    "4K": ((3840, 2160), 1, 1),
    "720p, 10 fish": ((1280, 720), 10, 3),
    "720p, 64 fish": ((1280, 720), 64, 2),
}
DECODING_SCRIPT = """
import av, numpy, sys
converter = av.video.reformatter.VideoReformatter()
with av.open(sys.argv[1]) as video:
    video.streams.video[0].codec_context.thread_count = 1
    for frame in video.decode(video=0):
        converter.reformat(frame, format="bgr24", threads=1).to_ndarray()
"""


class LoopedVideo:
    """A scene played forwards and then backwards, encoded once and repeated to any duration."""

    def __init__(
        self, directory: Path, size: tuple[int, int], fish_count: int, reversal_s: float
    ) -> None:
        scene = create_school_scene(1, fish_count, size, duration_s=reversal_s + 1 / FPS)
        indices = [*range(len(scene) - 1), *range(len(scene) - 1, 0, -1)]
        self._loop_path = directory / f"loop-{size[1]}-{fish_count}-{reversal_s:g}.mp4"
        self._loop_frame_count = len(indices)
        if not self._loop_path.exists():
            frames = ((n / FPS, scene.render_frame(index)) for n, index in enumerate(indices))
            with write_atomically(self._loop_path) as temporary_path:
                write_video(temporary_path, frames, FPS)
        self.boxes = [  # in the first frame, as arguments of --box
            ",".join(f"{value:.0f}" for value in truth.box) for truth in scene.get_ground_truth(0)
        ]

    def write_clip(self, duration_s: float) -> Path:
        path, frame_count = self._loop_path.with_name("clip.mp4"), max(round(duration_s * FPS), 1)
        with av.open(self._loop_path) as loop, av.open(path, "w") as output:
            stream = output.add_stream_from_template(loop.streams.video[0])
            for first_index in range(0, frame_count, self._loop_frame_count):
                loop.seek(0)
                packets = (packet for packet in loop.demux(video=0) if packet.size)
                for _, packet in zip(range(frame_count - first_index), packets, strict=False):
                    assert packet.pts is not None and packet.dts is not None and packet.time_base
                    offset = round(first_index / FPS / packet.time_base)
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    packet.stream = stream
                    output.mux(packet)
        return path


def measure_tracking(video_path: Path, boxes: list[str]) -> tuple[ResourceUsage, float]:
    """Run `finwake track`. Return its usage, and the mean number of visible fish per frame."""
    dive_directory, flags = video_path.with_name("dive"), [f"--box={box}" for box in boxes]
    usage = measure_command(
        FINWAKE_EXECUTABLE, "track", video_path, *flags, "--out", dive_directory, "--overwrite"
    )
    with (dive_directory / "tracks.csv").open() as file, av.open(video_path) as container:
        visible_count = sum(row["status"] == "seen" for row in csv.DictReader(file))
        return usage, visible_count / container.streams.video[0].frames


def measure_decoding(video_path: Path) -> ResourceUsage:
    return measure_command(sys.executable, "-c", DECODING_SCRIPT, video_path)
