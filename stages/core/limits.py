"""Input limits. This module has no imports, so the CLI can read it before OpenCV loads."""

MAX_TRACKS = 256  # simultaneous tracks
MAX_DETECTED_TRACKS = 96  # simultaneously visible; above this, frames are marked as saturated
MAX_FRAME_AREA_PX = 8192 * 4320
MIN_BOX_SIZE_PX = 2  # width and height of an initial box, after clipping to the frame


MAX_IMAGE_MEGAPIXELS = 120
MIN_FRAME_RATE, MAX_FRAME_RATE = 0.001, 500  # above the maximum, times do not identify frames
