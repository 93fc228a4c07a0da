"""Measures unreviewed counts on labeled clips, and draws a contact sheet of random tracks."""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.discovery import (
    BoxesByFrame,
    Frames,
    compute_maxn,
    count_boxes,
    count_ids,
    iter_video_frames,
    match_ids,
    read_box_labels,
    run_discovery,
)
from benchmarks.common.sequences import MIN_CORRECT_IOU, iter_sequences, print_table
from finwake.stages.core.boxes import compute_center, compute_iou, create_box_from_center
from finwake.stages.core.image_ops import crop_and_resize
from finwake.stages.detection.point_prompt import detect_at_point

CLICKS_PER_FISH = 5
SHEET_TRACK_COUNT, SHEET_COLUMN_COUNT, TILE_PX, TILE_CONTEXT = 50, 5, 96, 2.2
MAXN_CLIPS = ("bruv-emperor", "bruv-reef-shark", "sea-batfish-diver")
type Counter = Callable[[Frames], list[BoxesByFrame]]  # one result for each setting that it tries


def count_with_finwake(frames: Frames) -> list[BoxesByFrame]:
    return [run_discovery(frames).get_seen_boxes()]


def score_counts(pairs: list[tuple[BoxesByFrame, BoxesByFrame]]) -> dict[str, float]:
    """Score pairs of labels and boxes, one for each clip."""
    match_count = sum(match_ids(*pair, MIN_CORRECT_IOU).total() for pair in pairs)
    label_count, box_count = (sum(map(count_boxes, side)) for side in zip(*pairs, strict=True))
    errors = [abs(compute_maxn(labels) - compute_maxn(boxes)) for labels, boxes in pairs]
    return {
        "F1": 200 * match_count / (label_count + box_count),
        "recall": 100 * match_count / label_count,
        "precision": 100 * match_count / max(box_count, 1),
        "MaxN mean error": sum(errors) / len(errors),
        "empty clips with a fish": sum(bool(boxes) and not labels for labels, boxes in pairs),
    }


def measure_counts(data: Path, count_fish: Counter) -> tuple[list, dict[Path, BoxesByFrame]]:
    """Return table rows and each video's boxes, for the setting that is best on `counting`."""

    def run_clips(name: str, step: int = 1) -> dict[Path, tuple[BoxesByFrame, list]]:
        return {
            video: (
                read_box_labels(video.with_name("boxes.txt"), step),
                count_fish(iter_video_frames(video, step)),
            )
            for video in sorted((data / name).glob("*/video.mp4"))
        }

    def score_clips(clips: dict[Path, tuple[BoxesByFrame, list]], setting: int) -> dict[str, float]:
        return score_counts([(labels, results[setting]) for labels, results in clips.values()])

    counting, reef = run_clips("counting"), run_clips("reef")
    setting_count = len(next(iter(counting.values()))[1])
    best = max(range(setting_count), key=lambda setting: score_clips(counting, setting)["F1"])
    rows = [(f"`counting`: {key}", value) for key, value in score_clips(counting, best).items()]
    for step in (5, 25):
        f1 = score_clips(run_clips("counting", step), best)["F1"]
        rows.append((f"`counting` at {25 // step} FPS: F1", f1))
    rows.append(("`reef`: boxes covered, %", score_clips(reef, best)["recall"]))
    boxes = {video: results[best] for video, (_, results) in reef.items()}
    for video in sorted((data / "fish").glob("*/video.mp4")):
        boxes[video] = count_fish(iter_video_frames(video))[best]
        if video.parent.name in MAXN_CLIPS:
            rows.append((f"`{video.parent.name}`: MaxN", compute_maxn(boxes[video])))
    empty = [count_fish(iter_video_frames(video))[best] for video in (data / "empty").glob("*.mp4")]
    return [*rows, ("`empty`: tracks", sum(map(count_ids, empty)))], boxes


def measure_point_prompts(data: Path) -> float:
    """Return the percentage of clicks on a fish's center that give its box at an IoU of 0.5."""
    ious = []
    for sequence in (s for name in ("fish", "reef") for s in iter_sequences(data / name)):
        labeled = np.flatnonzero(sequence.ground_truth[:, 2] > 0)
        for index in labeled[np.linspace(0, len(labeled) - 1, CLICKS_PER_FISH).astype(int)]:
            expected = tuple(sequence.ground_truth[index])
            box = detect_at_point(sequence.frames[index], *compute_center(expected))
            ious.append(compute_iou(box, expected))
    return 100 * float(np.mean(np.array(ious) >= 0.5))


def write_contact_sheet(boxes_by_video: dict[Path, BoxesByFrame], path: Path) -> None:
    """Draw three frames of each of some random tracks, for judging how many are fish."""
    tracks = defaultdict(list)
    for video, boxes in boxes_by_video.items():
        for index in sorted(boxes):
            for key, box in boxes[index].items():
                tracks[video, key].append((index, box))
    keys, tiles = list(tracks), defaultdict(lambda: defaultdict(list))
    for row, choice in enumerate(
        np.random.default_rng(0).permutation(len(keys))[:SHEET_TRACK_COUNT]
    ):
        track = tracks[keys[choice]]
        for column in range(3):
            index, box = track[(1 + 2 * column) * len(track) // 6]
            tiles[keys[choice][0]][index].append((row, column, box))
    sheet = np.zeros((SHEET_TRACK_COUNT, 3, TILE_PX, TILE_PX, 3), np.uint8)
    for video, tiles_by_frame in tiles.items():
        for index, (_, image) in enumerate(iter_video_frames(video)):
            for row, column, box in tiles_by_frame[index]:
                side = TILE_CONTEXT * max(box[2:])
                region = create_box_from_center(*compute_center(box), side, side)
                size = np.multiply(box[2:], TILE_PX / side)
                outline = np.array(create_box_from_center(TILE_PX / 2, TILE_PX / 2, *size), int)
                tile = crop_and_resize(image, region, TILE_PX, TILE_PX)
                sheet[row, column] = cv2.rectangle(tile, outline, (0, 0, 255))
    sheet[:, 2, :, -4:] = 255
    rows = sheet.reshape(-1, 3 * SHEET_COLUMN_COUNT, TILE_PX, TILE_PX, 3)
    cv2.imwrite(str(path), np.vstack([np.hstack(row) for row in rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sheet", type=Path, default=Path("tracks.png"), help="image to write")
    parser.add_argument("--bytetrack", action="store_true", help="measure the baseline instead")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.bytetrack:
        from benchmarks.common.bytetrack import run_bytetrack

        rows, boxes = measure_counts(arguments.data, run_bytetrack)
    else:
        rows, boxes = measure_counts(arguments.data, count_with_finwake)
        rows.append(("clicks that give the fish's box, %", measure_point_prompts(arguments.data)))
    write_contact_sheet(boxes, arguments.sheet)
    print_table(["figure", "value"], [(name, f"{value:.3g}") for name, value in rows])


if __name__ == "__main__":
    main()
