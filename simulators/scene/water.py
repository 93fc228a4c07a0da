"""The Jaffe-McGlamery underwater imaging model (Nian et al., equations 10 and 11)."""

from dataclasses import dataclass

import cv2
import numpy as np

from finwake.stages.core.types import Array, Image

FORWARD_SCATTER_RATIO = 0.3  # of the transmitted light
FORWARD_BLUR_PX = 2.0


@dataclass(frozen=True)
class WaterModel:
    attenuation: tuple[float, float, float] = (0.11, 0.12, 0.26)  # per meter, in BGR order
    backscatter_color: tuple[float, float, float] = (140, 115, 25)  # at infinite distance

    def attenuate_image(self, surface: Image, distance_m: Array | float) -> Image:
        """Return a BGRA surface as direct light, forward scatter and backscatter (equation 10)."""
        transmission = np.exp(-np.multiply.outer(distance_m, self.attenuation))  # equation 11
        blurred = cv2.GaussianBlur(surface, (0, 0), FORWARD_BLUR_PX)
        light = (1 - FORWARD_SCATTER_RATIO) * surface + FORWARD_SCATTER_RATIO * blurred
        backscatter = (1 - transmission) * self.backscatter_color * light[..., 3:] / 255
        light[..., :3] = transmission * light[..., :3] + backscatter
        return light.round().astype(np.uint8)
