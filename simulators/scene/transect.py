"""A strip transect of known density, filmed by a downward camera, with the vehicle's log."""

import csv
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from finwake.simulators.scene.backgrounds import generate_stone_texture
from finwake.simulators.scene.fish_sprites import draw_fish
from finwake.simulators.scene.sprites import bend_sprite, composite_sprite, compute_sprite_transform
from finwake.simulators.scene.water import WaterModel
from finwake.stages.core.types import Array, Image

FRAME_SIZE = (640, 360)
FIELD_OF_VIEW_DEG = 80.0
MEAN_SPEED_M_S, MEAN_ALTITUDE_M = 0.5, 1.5
POPULATED_WIDTH_M = 4.0  # wider than the frame at any altitude
POPULATED_MARGIN_M = 2.0  # before the start and after the end
SWIM_AMPLITUDE_M, SWIM_PERIOD_S = 0.4, 14.0
TEXTURE_PX_PER_M, TILE_SIZE_PX = 250, (1100, 1300)
POSITION_NOISE_M = 0.5  # the standard deviation of each fix, as of an acoustic positioning system
LOG_INTERVAL_S = 0.5
START_UTC = datetime(2024, 1, 15, 12, tzinfo=UTC)
ORIGIN_DEG, METRES_PER_DEG = (60.0, 5.0), (111_412.0, 55_800.0)  # latitude, then longitude
_FOCAL_LENGTH_PX = FRAME_SIZE[0] / 2 / math.tan(math.radians(FIELD_OF_VIEW_DEG) / 2)
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class TransectScene:
    """A vehicle that travels north at a varying speed and altitude, over fish near the seabed.

    World points are `east + 1j * north` in metres. The fish are spread by a low-discrepancy
    sequence, so that even a short strip holds close to `density_per_m2`.
    """

    def __init__(
        self, seed: int = 0, duration_s: float = 60, density_per_m2: float = 0.8, fps: float = 25
    ) -> None:
        self.duration_s, self.density_per_m2, self.fps = duration_s, density_per_m2, fps
        self._seed = seed
        rng = np.random.default_rng(seed)
        fish_per_m = density_per_m2 * POPULATED_WIDTH_M
        length_m = self.compute_distance_m(duration_s) + 2 * POPULATED_MARGIN_M
        indices = np.arange(round(length_m * fish_per_m))
        east_m = ((indices * _GOLDEN_RATIO + rng.random()) % 1 - 0.5) * POPULATED_WIDTH_M
        north_m = (indices + rng.random(len(indices))) / fish_per_m - POPULATED_MARGIN_M
        self._homes_m = east_m + 1j * north_m
        self._phases = rng.uniform(0, 2 * math.pi, len(indices))
        self._lengths_m = rng.uniform(0.22, 0.34, len(indices))
        self._get_sprite = lru_cache(64)(self._draw_sprite)

    def __iter__(self) -> Iterator[tuple[float, Image]]:
        times_s = np.arange(round(self.duration_s * self.fps)) / self.fps
        return ((time_s, self.render_frame(time_s)) for time_s in times_s.tolist())

    @staticmethod
    def compute_distance_m(time_s: float) -> float:
        return MEAN_SPEED_M_S * (time_s + math.sin(0.2 * time_s))

    @staticmethod
    def compute_altitude_m(time_s: float) -> float:
        return MEAN_ALTITUDE_M + 0.2 * math.sin(0.3 * time_s)

    def locate_fish(self, time_s: float) -> Array:
        """Return the center of every fish as `x + 1j * y` in pixels, in the frame or outside it."""
        angles = 2 * math.pi * time_s / SWIM_PERIOD_S + self._phases
        points_m = self._homes_m + SWIM_AMPLITUDE_M * (np.sin(angles) + 0.15j * np.cos(angles))
        offsets_m = np.conj(points_m - 1j * self.compute_distance_m(time_s))
        return offsets_m * self._compute_px_per_m(time_s) + complex(*FRAME_SIZE) / 2

    def render_frame(self, time_s: float) -> Image:
        width, height = FRAME_SIZE
        zoom = self._compute_px_per_m(time_s) / TEXTURE_PX_PER_M
        # The tile is mirrored, so the seabed repeats after twice its height.
        tile_y = -self.compute_distance_m(time_s) * TEXTURE_PX_PER_M % (2 * TILE_SIZE_PX[1])
        shift = width / 2 - zoom * TILE_SIZE_PX[0] / 2, height / 2 - zoom * tile_y
        matrix = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]])
        canvas = cv2.warpAffine(self._seabed, matrix, FRAME_SIZE, borderMode=cv2.BORDER_REFLECT)
        centers = self.locate_fish(time_s)
        for index in np.flatnonzero(np.abs(centers.imag - height / 2) < height).tolist():
            phase = self._phases[index]
            speed_ratio = math.cos(2 * math.pi * time_s / SWIM_PERIOD_S + phase)
            facing = math.copysign(0.35 + 0.65 * math.tanh(4 * abs(speed_ratio)), speed_ratio)
            sprite = bend_sprite(self._get_sprite(index), 11 * time_s + phase, 0.06)
            x, y = centers[index].real, centers[index].imag
            transform = compute_sprite_transform(sprite, x, y, facing * zoom, zoom, 0)
            composite_sprite(canvas, sprite, transform)
        return cv2.cvtColor(canvas, cv2.COLOR_BGRA2BGR)

    def write_log(self, path: Path) -> None:
        """Write the vehicle's log as CSV, with noise in its positions and altitudes."""
        rng = np.random.default_rng((self._seed, 1))
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["utc", "latitude", "longitude", "altitude_m", "depth_m"])
            for time_s in np.arange(0, self.duration_s + LOG_INTERVAL_S, LOG_INTERVAL_S).tolist():
                position_m = rng.normal((self.compute_distance_m(time_s), 0), POSITION_NOISE_M)
                altitude_m = self.compute_altitude_m(time_s)
                writer.writerow(
                    [
                        (START_UTC + timedelta(seconds=time_s)).isoformat(timespec="milliseconds"),
                        *(ORIGIN_DEG + position_m / METRES_PER_DEG).round(7).tolist(),
                        round(rng.normal(altitude_m, 0.03), 3),
                        round(20 - altitude_m, 3),
                    ]
                )

    @staticmethod
    def format_sheet(video_name: str, log_name: str) -> str:
        """Return a recordings sheet that describes the transect."""
        return (
            "recording,log,start_time,transect,field_of_view_deg,camera_pitch_deg\n"
            f"{video_name},{log_name},{START_UTC.isoformat()},T1,{FIELD_OF_VIEW_DEG},90\n"
        )

    def _compute_px_per_m(self, time_s: float) -> float:
        return _FOCAL_LENGTH_PX / self.compute_altitude_m(time_s)

    @cached_property
    def _seabed(self) -> Image:
        texture = generate_stone_texture(np.random.default_rng((self._seed, 2)), *TILE_SIZE_PX, 27)
        return WaterModel().attenuate_image(cv2.cvtColor(texture, cv2.COLOR_BGR2BGRA), 3.0)

    def _draw_sprite(self, index: int) -> Image:
        rng = np.random.default_rng((self._seed, 3, index))
        length_px = round(self._lengths_m[index] * TEXTURE_PX_PER_M)
        sprite = draw_fish(rng, length_px, rng.uniform(0.25, 0.5))
        sprite = cv2.copyMakeBorder(sprite, 3, 3, 3, 3, cv2.BORDER_CONSTANT)
        return WaterModel().attenuate_image(sprite, MEAN_ALTITUDE_M)
