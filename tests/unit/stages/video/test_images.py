import random

import cv2
import numpy as np
import pytest

from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.images import read_image


@pytest.fixture(params=[0, 1], ids=["baseline", "progressive"])
def jpeg(reef, request):
    options = [cv2.IMWRITE_JPEG_PROGRESSIVE, request.param]
    return cv2.imencode(".jpg", reef.render_frame(0), options)[1].tobytes()


@pytest.mark.parametrize("patch", [b"", random.Random(0).randbytes(512)], ids=["lost", "noise"])
def test_jpeg_with_bad_sector_raises_error(jpeg, patch, tmp_path):
    middle = len(jpeg) // 2
    (path := tmp_path / "a.jpg").write_bytes(jpeg[:middle] + patch + jpeg[middle + 512 :])
    with pytest.raises(FinwakeError, match="corrupt"):
        read_image(path)


def test_jpeg_padding_preview_and_invalid_exif_are_accepted(jpeg, tmp_path):
    expected = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    odd_exif = b"\xff\xe1\x00\x18Exif\0\0II*\0" + b"\xee" * 12
    padded, with_preview = jpeg[:-2] + bytes(20) + jpeg[-2:], jpeg + jpeg
    for content in (padded, with_preview, jpeg[:2] + odd_exif + jpeg[2:]):
        (path := tmp_path / "a.jpg").write_bytes(content)
        assert np.array_equal(read_image(path), expected)
