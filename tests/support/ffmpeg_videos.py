"""Makes video files with the ffmpeg program, which shares no code path with Finwake's writer."""

import subprocess

import av
import cv2
import numpy as np

BLOCK = "color=0x306070:s={size}:r=25:d=2,drawbox=x=40:y=20:w=40:h=30:c=white:t=fill"


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def write_block_video(path, *options, size="160x120", filters="null"):
    """Write 50 frames of a white block at 40,20,40,30."""
    run_ffmpeg(
        "-f", "lavfi", "-i", f"{BLOCK.format(size=size)},{filters}", *options, f"file:{path}"
    )
    return path


def find_white_box(image):
    return cv2.boundingRect((image.min(axis=2) > 180).astype(np.uint8))


def create_counter_video(path, *options, frame_count=100):
    """Write a 25 FPS video in which no two frames are equal."""
    source = "testsrc2=s=64x48:r=25", "-frames:v", frame_count, "-pix_fmt", "yuv420p"
    run_ffmpeg("-f", "lavfi", "-i", *source, *options, path)
    return path


def rewrite_timestamps(source, path, errors_s, stream_type="video"):
    """Remux `source`, adding `errors_s[index]` to the presentation time of those packets."""
    with av.open(source) as reader, av.open(path, "w") as writer:
        streams = [writer.add_stream_from_template(stream) for stream in reader.streams]
        index = 0
        for packet in filter(lambda packet: packet.size, reader.demux()):
            ticks_per_s = round(1 / packet.time_base)
            packet.dts = packet.pts if packet.dts is None else packet.dts
            packet.pts += 2 * ticks_per_s * (min(errors_s.values()) < 0)  # pts may not precede dts
            if packet.stream.type == stream_type:
                packet.pts += round(errors_s.get(index, 0) * ticks_per_s)
                index += 1
            packet.stream = streams[packet.stream.index]
            writer.mux(packet)
    return path
