import cv2
import numpy as np
import pytest
from cli_runner import run_cli, run_cli_expecting_error

from finwake.pipeline.rendering.enhanced import FileEnhancer
from finwake.stages.core.errors import FinwakeError
from finwake.stages.enhancement.enhancer import VideoEnhancer
from finwake.stages.video.images import read_image, write_image
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import write_video


@pytest.fixture
def image(reef):
    return reef.render_frame(0)[:120, :200].copy()


@pytest.fixture
def image_path(image, tmp_path):
    (tmp_path / "dive" / "día 1").mkdir(parents=True)
    write_image(path := tmp_path / "dive" / "día 1" / "reef.PNG", image)
    return path


def enhance_path(source, out, overwrite=False):
    return FileEnhancer(panels=False, restore_color=True, overwrite=overwrite).enhance_path(
        source, out
    )


def test_panels_show_the_original_and_the_result(image, image_path, tmp_path):
    run_cli("enhance", image_path, "--panels", "--no-colour", "--out", tmp_path / "four.png")
    panels = read_image(tmp_path / "four.png")
    assert np.array_equal(panels[30:120, :200], image[30:])
    assert np.array_equal(
        panels[150:, 200:], VideoEnhancer(restore_color=False).enhance_frame(image)[30:]
    )
    assert "exists" in run_cli_expecting_error(
        "enhance", image_path, "--out", tmp_path / "four.png"
    )


def test_directory_keeps_names_and_continues_after_a_corrupt_image(image, image_path, tmp_path):
    jpeg = cv2.imencode(".jpg", image)[1].tobytes()
    (tmp_path / "dive" / "cut.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    (tmp_path / "dive" / "empty.png").touch()
    (tmp_path / "dive" / "notes.txt").write_text("calm")
    line = run_cli_expecting_error("enhance", tmp_path / "dive", "--out", tmp_path / "out")
    assert "cut.jpg is not an image, or is corrupt; " in line
    assert line.endswith("empty.png is not an image, or is corrupt; saved 1 of 3")
    saved = read_image(tmp_path / "out" / "día 1" / "reef.PNG")
    assert np.array_equal(saved, VideoEnhancer().enhance_frame(image))


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda p: p.astype(np.uint16) * 257,
        lambda p: (p * (4095 / 255)).round().astype(np.uint16),
        lambda p: p.astype(np.float32) / 255,
        lambda p: cv2.cvtColor(p, cv2.COLOR_BGR2BGRA),
    ],
    ids=["16-bit", "12-bit", "float", "alpha"],
)
def test_other_depths_and_channels_give_the_same_result(image, as_saved, tmp_path):
    write_image(tmp_path / "in.tif", as_saved(image))
    enhance_path(tmp_path / "in.tif", tmp_path / "out.png")
    assert np.array_equal(read_image(tmp_path / "out.png"), VideoEnhancer().enhance_frame(image))


def test_oversized_image_is_refused_by_its_header(image, tmp_path):
    content = bytearray(cv2.imencode(".bmp", image)[1])
    content[18:26] = 2 * (30_000).to_bytes(4, "little")
    (huge := tmp_path / "huge.bmp").write_bytes(content)
    assert "120 megapixels" in run_cli_expecting_error(
        "enhance", huge, "--out", tmp_path / "out.png"
    )


def test_video_keeps_every_frame_and_timestamp(image, tmp_path):
    times = [0, 0.04, 0.08, 0.5, 0.54]
    write_video(tmp_path / "in.mp4", [(time_s, image) for time_s in times], 25)
    enhance_path(tmp_path / "in.mp4", tmp_path / "out.mp4")
    with VideoReader(tmp_path / "out.mp4") as reader:
        frames = list(reader)
        last = reader.convert_frame(frames[-1])
    assert [frame.time_s for frame in frames] == times
    assert cv2.PSNR(last, VideoEnhancer().enhance_frame(image)) > cv2.PSNR(last, image) + 6


def test_originals_are_never_replaced(image_path, tmp_path):
    before, directory = image_path.read_bytes(), tmp_path / "dive"
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "día 1").symlink_to(image_path.parent)
    pairs = [
        (image_path, image_path),
        (directory, directory),
        (directory, image_path.parent),
        (directory, tmp_path / "linked"),
    ]
    for source, out in pairs:
        with pytest.raises(FinwakeError, match="choose"):
            enhance_path(source, out, overwrite=True)
    assert image_path.read_bytes() == before


@pytest.mark.parametrize(
    ("source", "out", "reason"),
    [
        ("none.png", "out.png", "does not exist"),
        ("notes.txt", "out.mp4", "is not a video"),
        ("dive/día 1/reef.PNG", "out.mp4", "must end in"),
        ("notes.txt", "out.jpg", "is not an image"),
        ("dive", "notes.txt", "is a file"),
    ],
)
def test_invalid_input_is_named_and_nothing_is_written(image_path, tmp_path, source, out, reason):
    (tmp_path / "notes.txt").write_text("calm")
    with pytest.raises(FinwakeError, match=reason):
        enhance_path(tmp_path / source, tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dive", "notes.txt"]
