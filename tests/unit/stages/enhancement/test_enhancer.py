import cv2
import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from finwake.pipeline.runtime.in_process import InProcessFrameBuffer
from finwake.simulators.scene.water import WaterModel
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.image_ops import create_thumbnail
from finwake.stages.core.messages import CapturedFrame
from finwake.stages.core.types import FrameInfo
from finwake.stages.enhancement.denoising import denoise_luminance, shrink_band
from finwake.stages.enhancement.enhancer import VideoEnhancer, enhance_image
from finwake.stages.enhancement.filters import compute_illumination_gains
from finwake.stages.enhancement.wavelets import WAVELET, decompose_image, reconstruct_image
from finwake.stages.workers.enhancement import EnhancementStage


@pytest.fixture(scope="module")
def tiles():
    colors = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return cv2.resize(colors, (240, 180), interpolation=cv2.INTER_NEAREST)


def compute_gains(image):
    return compute_illumination_gains(create_thumbnail(image)[0])


@pytest.mark.parametrize("shape", [(360, 400), (361, 403), (1, 301), (300, 3), (1, 1), (5, 8)])
def test_wavelet_transform_matches_pywt_and_inverts(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    (coarse, bands), (expected, expected_bands) = decompose_image(image), pywt.dwt2(image, WAVELET)
    assert_allclose([coarse, *bands], [expected, *expected_bands], atol=1e-5)
    assert_allclose(reconstruct_image(coarse, bands)[: shape[0], : shape[1]], image, atol=1e-5)


def test_shrinkage_follows_the_bivariate_rule():
    # Signal σ is √(9 - 5) = 2, so the threshold is √3 × 5 / 2, and the joint magnitude is 5.
    band, parent = np.full((9, 9), 3, np.float32), np.full((9, 9), 4, np.float32)
    assert_allclose(shrink_band(band, parent, 5**0.5), 3 * (1 - 3**0.5 / 2), rtol=1e-4)


def test_denoising_halves_noise_and_preserves_clean_image(tiles):
    clean = tiles[..., 0].astype(np.float32)
    noisy = clean + np.random.default_rng(0).normal(0, 10, clean.shape).astype(np.float32)
    assert (denoise_luminance(noisy) - clean).std() < 5
    assert_allclose(denoise_luminance(clean), clean, atol=0.1)


def test_filter_equalizes_illumination_and_amplifies_detail():
    stripes = 1 + 0.2 * (np.arange(180) // 3 % 2)[:, None]
    lit = cv2.merge([(stripes * np.linspace(50, 190, 240)).astype(np.uint8)] * 3)
    before, after = (image[..., 0] * 1.0 for image in (lit, enhance_image(lit, compute_gains(lit))))
    assert after[:, -30].mean() / after[:, 30].mean() < before[:, -30].mean() / before[:, 30].mean()
    assert after[:, 120].std() > 1.05 * before[:, 120].std()


def test_filtered_region_equals_crop_of_filtered_image(tiles):
    gains = compute_gains(tiles)
    part = enhance_image(tiles[45:135, 120:180], gains, (0.5, 0.25, 0.25, 0.5), denoise=False)
    assert cv2.absdiff(part, enhance_image(tiles, gains, denoise=False)[45:135, 120:180]).max() <= 1


def test_enhancement_raises_psnr_of_attenuated_image(tiles):
    attenuated = (
        WaterModel().attenuate_image(cv2.cvtColor(tiles, cv2.COLOR_BGR2BGRA), 4.0)[..., :3].copy()
    )
    assert (
        cv2.PSNR(VideoEnhancer().enhance_frame(attenuated), tiles) > cv2.PSNR(attenuated, tiles) + 3
    )


def test_color_correction_is_smoothed_over_time(tiles):
    low_contrast = tiles // 3 + 60
    with_highlight = cv2.circle(low_contrast.copy(), (30, 30), 15, (255, 255, 255), -1)
    enhancer = VideoEnhancer()
    before, after = (
        enhancer.enhance_frame(low_contrast, 0),
        enhancer.enhance_frame(with_highlight, 1 / 30),
    )
    jump, unsmoothed = (
        cv2.absdiff(x, before)[90:].mean()
        for x in (after, VideoEnhancer().enhance_frame(with_highlight))
    )
    assert jump < unsmoothed / 3


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 255))
def test_uniform_gray_image_stays_uniform(width, height, level):
    enhanced = VideoEnhancer().enhance_frame(np.full((height, width, 3), level, np.uint8))
    assert enhanced.shape == (height, width, 3)
    assert np.ptp(enhanced) <= 1


@pytest.mark.parametrize(("method", "measured"), [("ensemble", False), ("colour-elm", True)])
def test_illumination_is_measured_only_for_a_method_that_uses_it(tiles, method, measured):
    frame, frame_buffer = FrameInfo(0, 0, 0.0, 240, 180), InProcessFrameBuffer()
    frame_buffer.write_image(frame, tiles)
    (enhanced,) = EnhancementStage(TrackerConfig(method=method), frame_buffer).handle_message(
        CapturedFrame(frame, [])
    )
    assert (enhanced.analysis.illumination_gains is not None) == measured
