"""Scores enhancement, CLAHE and gray-world against reference images."""

import cv2
import numpy as np

from benchmarks.common.sequences import print_table
from benchmarks.papers.common import create_figure_path, create_parser
from finwake.stages.core.types import Image
from finwake.stages.enhancement.enhancer import VideoEnhancer
from finwake.stages.video.images import find_images, read_image, write_image


def apply_clahe(image: Image) -> Image:
    lightness, *chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2Lab))
    return cv2.cvtColor(
        cv2.merge([cv2.createCLAHE(2.0).apply(lightness), *chroma]), cv2.COLOR_Lab2BGR
    )


def apply_gray_world(image: Image) -> Image:
    means = image.mean(axis=(0, 1))
    return cv2.transform(image, np.diag(means.mean() / means))


FILTERS = {
    "raw": lambda image: image,
    "CLAHE": apply_clahe,
    "gray-world": apply_gray_world,
    "`--no-colour` (the paper's)": lambda image: VideoEnhancer(restore_color=False).enhance_frame(
        image
    ),
    "`finwake enhance`": lambda image: VideoEnhancer().enhance_frame(image),
}


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    cv2.setNumThreads(1)
    directory, scores, contact_sheet_rows = arguments.data / "enhancement", [], []
    for path in find_images(directory / "raw"):
        raw, reference = read_image(path), read_image(directory / "reference" / path.name)
        results = [apply(raw) for apply in FILTERS.values()]
        scores.append(
            [
                (
                    cv2.PSNR(result, reference),
                    cv2.quality.QualitySSIM_compute(result, reference)[0][:3],
                )
                for result in results
            ]
        )
        tiles = [
            cv2.resize(image, (256, 144), None, 0, 0, cv2.INTER_AREA)
            for image in (*results, reference)
        ]
        contact_sheet_rows.append(np.hstack(tiles))
    rows = []
    for name, pairs in zip(FILTERS, zip(*scores, strict=True), strict=True):
        psnr, ssim = zip(*pairs, strict=True)
        rows.append([name, np.mean(psnr), np.mean(psnr[1::2]), f"{np.mean(ssim):.3f}"])
    print_table(["", "PSNR dB", "PSNR of every second pair", "SSIM"], rows)
    write_image(create_figure_path(arguments.out, "enhancement.jpg"), np.vstack(contact_sheet_rows))


if __name__ == "__main__":
    main()
