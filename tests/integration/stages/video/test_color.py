import pytest
from ffmpeg_videos import run_ffmpeg

from finwake.stages.video.reader import VideoReader

EXPECTED_BGR = [96, 160, 64]
FROM_BT709 = "format=gbrp,zscale=tin=bt709:pin=bt709:min=gbr:rin=pc:"
TO_BT2020 = FROM_BT709 + "p=bt2020:m=bt2020nc:r=tv:npl=203:"


def read_first_pixel(tmp_path, filters, *options):
    source = "color=0x40a060:s=64x48:d=0.08,format=rgb24"
    run_ffmpeg("-f", "lavfi", "-i", source, "-vf", filters, "-qp", 1, *options, tmp_path / "a.mkv")
    with VideoReader(tmp_path / "a.mkv") as reader:
        return reader.convert_frame(next(iter(reader)))[5, 5].tolist()


@pytest.mark.parametrize("matrix", ["bt709", "smpte170m", "bt2020nc", "ycgco"])
@pytest.mark.parametrize(
    ("color_range", "pixel_format", "flags"),
    [
        ("tv", "yuv420p", "-ildct"),
        ("pc", "yuv422p10le", "-ildct"),
        ("pc", "yuv420p", "+ilme+ildct"),
    ],
)
def test_matrix_range_and_depth_give_the_source_color(
    tmp_path, matrix, color_range, pixel_format, flags
):
    filters = f"{FROM_BT709}t=bt709:p=bt709:m={matrix}:r={color_range},format={pixel_format}"
    tags = "-colorspace", matrix, "-color_range", color_range, "-flags", flags
    assert read_first_pixel(tmp_path, filters, *tags) == pytest.approx(EXPECTED_BGR, abs=4)


@pytest.mark.parametrize("transfer", ["bt709", "smpte2084", "arib-std-b67"])
def test_wide_gamut_and_hdr_give_the_source_color(tmp_path, transfer):
    tags = "-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"
    pixel = read_first_pixel(tmp_path, f"{TO_BT2020}t={transfer},format=yuv420p10le", *tags)
    assert pixel == pytest.approx(EXPECTED_BGR, abs=5)


@pytest.mark.parametrize("matrix", [3, 10, 11, 12, 13, 14])
def test_unsupported_matrix_tag_is_approximated(tmp_path, matrix):
    pixel = read_first_pixel(tmp_path, "format=yuv420p", "-colorspace", matrix)
    assert pixel == pytest.approx(EXPECTED_BGR, abs=14)
