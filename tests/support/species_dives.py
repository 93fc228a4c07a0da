"""Writes dives with a video of simulated fish, whose species differ in shape and pattern."""

import cv2
import numpy as np
from synthetic_dives import BOX_SIZE, FPS, create_linear_path, write_dive

from finwake.pipeline.storage.corrections import TrackReference, read_corrections, write_corrections
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.simulators.scene.fish_sprites import draw_fish
from finwake.stages.video.writer import write_video

SIZE, FRAME_COUNT = (192, 192), 2
SPRITE_SEEDS = {"Perch": 1, "Wrasse": 2, "Goby": 5}


def draw_target(image, kind, center, rng):
    """Draw a fish of species `kind`, or a checkerboard if `kind` is "debris"."""
    (w, h), brightness = BOX_SIZE, rng.uniform(0.85, 1)
    left, top = round(center.real - w / 2), round(center.imag - h / 2)
    region = image[top : top + h, left : left + w]
    if kind == "debris":
        region[:] = (np.indices((h, w)) // 5).sum(axis=0)[..., None] % 2 * 255 * brightness
        return
    sprite = cv2.resize(draw_fish(np.random.default_rng(SPRITE_SEEDS[kind]), 80, 0.4), BOX_SIZE)
    alpha = sprite[..., 3:] / 255
    region[:] = alpha * brightness * sprite[..., :3] + (1 - alpha) * region


def get_center(index):
    return complex(32 + 60 * (index % 3), 20 + 30 * (index // 3))


def draw_scene(kinds, seed=0):
    rng = np.random.default_rng(seed)
    image = (rng.normal(0, 4, (*SIZE, 3)) + np.array([120, 100, 40])).astype(np.uint8)
    for index, kind in enumerate(kinds):
        draw_target(image, kind, get_center(index), rng)
    return image


def write_species_dive(directory, kinds, *, is_named=False, seed=0):
    """Write a dive in which track n shows `kinds[n - 1]`, with its video beside it."""
    video_path, image = directory.with_suffix(".mp4"), draw_scene(kinds, seed)
    directory.parent.mkdir(parents=True, exist_ok=True)
    write_video(video_path, ((index / FPS, image) for index in range(FRAME_COUNT)), FPS)
    paths = {index + 1: create_linear_path(get_center(index)) for index in range(len(kinds))}
    names = dict(enumerate(kinds, 1)) if is_named else None
    return write_dive(
        directory, paths, FRAME_COUNT / FPS, species=names, video=video_path, size=SIZE
    )


def add_correction(directory, correction_type, track_id, *arguments, frame=0):
    with CorrectedDive(directory) as dive:
        box = next(r.box for r in dive.iter_track_records(frame, frame) if r.track_id == track_id)
    correction = correction_type(TrackReference(frame, box), *arguments)
    write_corrections(directory, [*read_corrections(directory), correction])
