"""Converts the public data sets in `sources.json` to packs.

A pack is a zip of WebP images and `labels.json`, which has one record for each image. A record's
`boxes` are corners in pixels. Consecutive records with the same
`sequence` are consecutive frames of one video.
"""

import json
import re
import subprocess
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

SOURCES = json.loads(Path(__file__).with_name("sources.json").read_text())
MAX_SIDE_PX = 640
WEBP_QUALITY = 60
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
type Label = tuple[str, float, float, float, float]  # class name, then corners in [0, 1]


class Repository:
    """Reads one commit of a source from `directory`, and clones it there first if it is absent."""

    def __init__(self, directory: Path, source: dict) -> None:
        clone = directory / source["repository"].replace("/", "+")
        if not clone.exists():
            url = f"https://github.com/{source['repository']}"
            subprocess.run(["git", "clone", "--bare", url, clone], check=True)
        git_directory = min(clone.rglob("HEAD"), key=lambda path: len(path.parts)).parent
        git, self._commit = ["git", f"--git-dir={git_directory}"], source["commit"]
        listing = subprocess.check_output([*git, "ls-tree", "-rz", "--name-only", self._commit])
        self.paths = sorted(listing.decode(errors="replace").split("\0")[:-1])
        self._reader = subprocess.Popen(
            [*git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def read_file(self, path: str) -> bytes:
        """Return the file's bytes, which are empty if the clone lacks the file."""
        self._reader.stdin.write(f"{self._commit}:{path}\n".encode())
        self._reader.stdin.flush()
        size = self._reader.stdout.readline().split()[-1]
        return b"" if size == b"missing" else self._reader.stdout.read(int(size) + 1)[:-1]


def parse_yolo_points(data: bytes) -> list[tuple[str, np.ndarray]]:
    rows = filter(None, map(str.split, data.decode().splitlines()))
    return [(name, np.array(fields, float).reshape(-1, 2)) for name, *fields in rows]


def parse_yolo(data: bytes) -> list[Label]:
    labels = []
    for name, points in parse_yolo_points(data):
        if len(points) == 2:  # center and size; more points are a polygon
            points = points[0] + np.outer((-0.5, 0.5), points[1])
        labels.append((name, *points.min(0), *points.max(0)))
    return labels


def parse_suim_mask(data: bytes) -> list[Label]:
    blue, green, red = cv2.split(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))
    mask = ((red > 127) & (green > 127) & (blue < 128)).astype(np.uint8)
    return [
        ("fish", *np.divide((x, y, x + width, y + height), mask.shape[::-1] * 2))
        for x, y, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:]
        if area >= 25
    ]


def parse_coco(data: bytes) -> dict[str, list[Label]]:
    document = json.loads(data)
    names = {category["id"]: category["name"] for category in document["categories"]}
    images = {image["id"]: image for image in document["images"]}
    labels = {PurePosixPath(image["file_name"]).stem: [] for image in images.values()}
    for annotation in document["annotations"]:
        image = images[annotation["image_id"]]
        x, y, width, height = map(float, annotation["bbox"])
        corners = np.divide((x, y, x + width, y + height), (image["width"], image["height"]) * 2)
        label = (names[annotation["category_id"]], *corners)
        labels[PurePosixPath(image["file_name"]).stem].append(label)
    return labels


PARSERS = {"yolo": (".txt", parse_yolo), "suim": (".bmp", parse_suim_mask)}


def get_label_key(path: str) -> str:
    """Return what an image's path and its label file's path have in common."""
    return re.sub(r"(^|/)(images|labels|masks)/", r"\1", str(PurePosixPath(path).with_suffix("")))


def select_images(source: dict, repository: Repository) -> list[str]:
    originals = {}  # Roboflow exports hold augmented copies, named ORIGINAL.rf.HASH
    for path in repository.paths:
        if path.lower().endswith(IMAGE_SUFFIXES) and re.search(source["images"], path):
            originals.setdefault(PurePosixPath(path).stem.split(".rf.")[0], path)
    return [originals[name] for name in sorted(originals)][:: source.get("step", 1)]


def decode_source_image(source: dict, data: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if source.get("median_filter"):  # removes salt-and-pepper noise that its export added
        image = cv2.medianBlur(image, 3)
    scale = min(MAX_SIDE_PX / max(image.shape[:2]), 1)
    width = round(image.shape[1] * scale)
    height = width / source["aspect"] if "aspect" in source else image.shape[0] * scale
    return cv2.resize(image, (width, round(height)), interpolation=cv2.INTER_AREA)


def iter_records(source: dict, repository: Repository) -> Iterator[tuple[np.ndarray, dict]]:
    """Yield each selected image of `source` with its record."""
    label_format, fish_classes = source["format"], source.get("fish_classes", ".*")
    suffix, parse_labels = PARSERS.get(label_format, (".json", parse_coco))
    label_paths = {
        get_label_key(path): path
        for path in repository.paths
        if path.endswith(suffix) and re.search(source.get("labels", "^$"), path)
    }
    coco_labels, sequence_lengths = {}, Counter()
    for path in label_paths.values() if label_format == "coco" else ():
        coco_labels |= parse_coco(repository.read_file(path))
    for path in select_images(source, repository):
        record = {"weight": source.get("weight", 1)}
        record |= {k: re.search(source[k], path)[1] for k in ("group", "sequence") if k in source}
        sequence_lengths[sequence := record.get("sequence")] += 1
        if sequence_lengths[sequence] > source.get("max_sequence_length", np.inf):
            continue
        label_path = label_paths.get(get_label_key(path))
        label_data = repository.read_file(label_path) if label_path else b""
        if label_format == "background":
            labels = []
        elif label_data or (label_path and label_format == "yolo"):
            labels = parse_labels(label_data)
        elif (labels := coco_labels.get(PurePosixPath(path).stem)) is None:
            continue
        corners = [box for name, *box in labels if re.fullmatch(fish_classes, name)]
        if (corners and source.get("only_fish_free")) or not (data := repository.read_file(path)):
            continue
        image = decode_source_image(source, data)
        size = image.shape[1::-1]
        boxes = (np.clip(corners, 0, 1).reshape(-1, 4) * (size * 2)).round(1).tolist()
        record["boxes"] = boxes
        if source.get("polygons"):
            record["polygons"] = [
                (bool(re.fullmatch(fish_classes, name)), simplify_polygon(points * size))
                for name, points in parse_yolo_points(label_data)
            ]
        yield image, record


def simplify_polygon(points: np.ndarray) -> list[list[int]]:
    return cv2.approxPolyDP(points.round().astype(np.int32), 0.7, True)[:, 0].tolist()


def write_pack(path: Path, items: Iterable[tuple[np.ndarray, dict]], quality: int) -> None:
    """Write `items`, each an image and its record. An existing pack is kept."""
    if path.exists():
        return
    records, temporary_path = [], path.with_suffix(".tmp")
    with zipfile.ZipFile(temporary_path, "w") as pack:
        for index, (image, record) in enumerate(items):
            data = cv2.imencode(".webp", image, [cv2.IMWRITE_WEBP_QUALITY, quality])[1]
            pack.writestr(f"{index}.webp", data.tobytes())
            records.append(record)
        pack.writestr("labels.json", json.dumps(records), zipfile.ZIP_DEFLATED)
    temporary_path.rename(path)
    print(f"{path.name}: {len(records)} images, {path.stat().st_size / 1e6:.1f} MB", flush=True)


def build_source_pack(source: dict, repository_directory: Path, pack_directory: Path) -> None:
    path = pack_directory / f"{source.get('split', 'train')}-{source['name']}.zip"
    records = iter_records(source, Repository(repository_directory, source))
    write_pack(path, records, source.get("quality", WEBP_QUALITY))
