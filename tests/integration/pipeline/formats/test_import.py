"""`finwake import` of every format, and round trips through `finwake export`."""

import json
import shutil

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from finwake.pipeline import load_dive
from finwake.pipeline.cli.main import cli
from finwake.pipeline.storage.corrections import (
    FrameRangeLabel,
    SplitTrack,
    TrackReference,
    write_corrections,
)
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.images import read_image, write_image
from finwake.stages.video.writer import write_video

FPS, FRAME_COUNT = 25, 20
BIIGLE_HEADER = "label_name,video_filename,shape_name,points,frames,annotation_id\n"
POINTS_HEADER = "OpCode\tFilename\tFrame\tImageCol\tImageRow\tFamily\tGenus\tSpecies\tNumber\n"
VIAME = "7,,2,10.123456789,20,40,60,0.75,312.5,cod,0.875\n7,,4,20,20,50,60,0.5,-1,cod,0.875\n"
VIAME = "# metadata,fps: 25\n" + VIAME
DIVE_TRACK = {
    "confidencePairs": [["ling", 0.2], ["cod", 0.8]],
    "features": [
        {"frame": 2, "bounds": [10, 20, 40, 60], "interpolate": True, "fishLength": 312.5},
        {"frame": 4, "bounds": [20, 20, 50, 60]},
    ],
}
# Each has track 7, a cod that moves from x = 10 in frame 2 to x = 20 in frame 4.
FILES = {
    "dive.json": json.dumps({"tracks": {"7": DIVE_TRACK}, "version": 2, "fps": 25}),
    "biigle.csv": BIIGLE_HEADER
    + "".join(
        f'{label},reef.mp4,Rectangle,"[[10,20,40,20,40,60,10,60],[20,20,50,20,50,60,20,60]]",'
        '"[0.09,0.16]",7\n'
        for label in ("cod", "adult")
    ),
    "cvat.xml": '<annotations><track id="7" label="cod">'
    + "".join(
        f'<box frame="{frame}" xtl="{x}" ytl="20" xbr="{x + 30}" ybr="60" outside="{outside}"/>'
        for frame, x, outside in ((2, 10, 0), (4, 20, 0), (9, 20, 1))
    )
    + "</track></annotations>",
    "coco.json": json.dumps(
        {
            "images": [{"id": n, "file_name": f"frame_{n:06d}.PNG"} for n in (2, 3, 4)],
            "categories": [{"id": 5, "name": "cod"}],
            "annotations": [
                {
                    "image_id": n,
                    "category_id": 5,
                    "bbox": [5 * n, 20, 30, 40],
                    "attributes": {"track_id": 7},
                }
                for n in (2, 3, 4)
            ],
        }
    ),
    "gt": {
        "gt.txt": "".join(f"{n + 1},7,{5 * n + 1},21,30,40,1,2,1\n" for n in (2, 3, 4)),
        "labels.txt": "ling\ncod\n",
    },
    "yolo": {"data.yaml": "names: [ling, cod]"}
    | {f"labels/reef_{n + 1}.txt": f"1 {(5 * n + 15) / 200} 0.4 0.15 0.4 0.9 7" for n in (2, 3, 4)},
}


def run_command(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write_files(path, content):
    if isinstance(content, dict):
        for name, text in content.items():
            write_files(path / name, text)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The brightness of each frame encodes its index."""
    path = tmp_path_factory.mktemp("video") / "reef.mp4"
    frames = ((n / FPS, np.full((100, 200, 3), 10 * n, np.uint8)) for n in range(FRAME_COUNT))
    write_video(path, frames, FPS)
    return path


@pytest.fixture
def import_content(tmp_path, video):
    def import_content(content, *options, name="annotations.txt", video=video):
        path = write_files(tmp_path / "input" / name, content)
        run_command("import", path, "--video", video, "--out", tmp_path / "dive", *options)
        return load_dive(tmp_path / "dive")

    return import_content


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_track(import_content, name):
    dive = import_content(FILES[name], name=name)
    rows = dive.tracks[["frame", "track_id", "x", "y", "w", "h", "species"]].values.tolist()
    assert rows == [[n, 7, 5 * n, 20, 30, 40, "cod"] for n in (2, 3, 4)]
    assert (dive.summary.maxn.tolist(), len(dive.frames)) == ([1, 1], FRAME_COUNT)


def test_scores_and_lengths_are_exact_and_survive_a_split(import_content, tmp_path):
    tracks = import_content(VIAME).tracks
    assert (tracks.x[0], *tracks.confidence, tracks.fish_probability[0]) == (
        10.123456789,
        0.75,
        0.5,
        0.875,
    )
    write_corrections(tmp_path / "dive", [SplitTrack(TrackReference(2, (10, 20, 30, 40)))])
    run_command("export", tmp_path / "dive", "--format", "viame")
    row = (tmp_path / "dive/export/viame.csv").read_text().splitlines()[2]
    assert row == "8,00:00:00.080,2,10.123456789,20.0,40.0,60.0,0.75,312.5,cod,0.875"


BOXES = st.dictionaries(
    st.tuples(st.integers(0, 3), st.integers(0, FRAME_COUNT - 1)),
    st.tuples(*[st.floats(-5, 90)] * 2, *[st.floats(3, 50)] * 2, st.floats(0.01, 1)),
    max_size=8,
)


@pytest.mark.parametrize("format_name", ["viame", "mot", "cvat", "coco"])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(boxes=BOXES)
def test_export_import_and_export_gives_the_same_file(tmp_path_factory, video, format_name, boxes):
    names = ["fish", '"=cod, <young> & ""old"""', "Blåstål", "(red) ling"]
    rows = (
        f"{key},,{frame},{x},{y},{x + w},{y + h},{score},{10 * key},{names[key]},0.5\n"
        for (key, frame), (x, y, w, h, score) in boxes.items()
    )
    root, outputs = tmp_path_factory.mktemp("round-trip"), []
    source = write_files(root / "input.csv", "# metadata,fps: 25\n" + "".join(rows))
    for dive in (root / "first", root / "second"):
        run_command("import", source, "--video", video, "--out", dive)
        source = dive / "output.txt"
        run_command("export", dive, "--format", format_name, "--out", source)
        outputs.append({path.name: path.read_text() for path in dive.glob("output*")})
    assert outputs[0] == outputs[1]
    first, second = (load_dive(root / name).tracks for name in ("first", "second"))
    assert first.species.tolist() == second.species.tolist() and len(first) == len(boxes)


def test_frames_between_samples_are_not_counted_as_empty(import_content):
    rows = "".join(f"1,,{sample},10,20,40,60,1,-1,cod,1\n" for sample in range(4))
    dive = import_content("# metadata,fps: 5\n" + rows)
    assert dive.frames.frame.tolist() == dive.tracks.frame.tolist() == [0, 5, 10, 15]
    assert dive.summary.mean_count[0] == pytest.approx(1)


def test_dive_json_without_a_rate_needs_annotation_fps(import_content):
    content = json.dumps({"7": DIVE_TRACK})
    with pytest.raises(FinwakeError, match="--annotation-fps"):
        import_content(content)
    assert import_content(content, "--annotation-fps", 12.5).tracks.frame.tolist() == [4, 6, 8]


def test_biigle_gap_is_not_interpolated(import_content):
    row = 'cod,reef.mp4,Circle,"[[30,30,10],[],[50,30,10]]","[0,null,0.4]",3\n'
    tracks = import_content(BIIGLE_HEADER + row).tracks
    assert tracks[["frame", "x", "w"]].values.tolist() == [[0, 20, 20], [10, 40, 20]]


def test_boxes_without_ids_are_linked_by_overlap_and_species(import_content):
    labels = {f"reef_{n}.txt": f"0 0.2 0.4 0.1 0.2\n{n // 3} 0.7 0.4 0.1 0.2" for n in (1, 2, 3)}
    assert import_content(labels, name="labels").tracks.track_id.tolist() == [1, 2, 1, 2, 1, 3]


def test_labels_match_the_images_of_a_sequence_by_name(import_content, tmp_path):
    (images := tmp_path / "images").mkdir()
    for name in ("a", "b", "c"):
        write_image(images / f"{name}.png", np.zeros((100, 200, 3), np.uint8))
    labels = {"b.txt": "0 0.2 0.4 0.1 0.2", "c.txt": "0 0.7 0.4 0.1 0.2"}
    dive = import_content(labels, "--frame-rate", 1, name="labels", video=images)
    assert dive.tracks.frame.tolist() == [1, 2]


def test_eventmeasure_points_give_maxn_for_each_deployment(video, tmp_path):
    for name in ("north/GH010001.mp4", "north/GH020001.mp4", "south/GH010001.mp4", "spare.mp4"):
        shutil.copy(video, write_files(tmp_path / "videos" / name, ""))
    rows = [
        "north\tGH010001.MP4\t3\t50\t50\tLabridae\tCoris\tauricularis\t1",
        "north\tGH020001.MP4\t3\t50\t50\tLabridae\tCoris\tauricularis\t4",
        "north\tGH020001.MP4\t3\t90\t50\tLabridae\tCoris\tauricularis\t1",
        "south\tGH010001.MP4\t6\t50\t50\tLabridae\t\tspp\t2",
    ]
    points = write_files(tmp_path / "Points.txt", POINTS_HEADER + "\n".join(rows))
    output = run_command(
        "import", points, "--video", tmp_path / "videos", "--out", tmp_path / "out"
    )
    assert "spare.mp4" in output and not (tmp_path / "out/spare").exists()
    summaries = [load_dive(tmp_path / "out" / n / "GH010001").summary for n in ("north", "south")]
    assert [s[["species", "maxn", "maxn_frame"]].values.tolist()[1] for s in summaries] == [
        ["Coris auricularis", 5, FRAME_COUNT + 3],
        ["Labridae spp", 2, 6],
    ]


@pytest.fixture
def dives(video, tmp_path):
    """Two dives of different videos, imported from a directory of files."""
    for name in ("reef_1", "reef_10"):
        write_files(tmp_path / f"videos/{name}.mp4", "").write_bytes(
            video.read_bytes() + bytes(8 * len(name))
        )
    files = {"reef_1_tracks.csv": VIAME, "reef_10/cvat.xml": FILES["cvat.xml"], "notes.txt": "calm"}
    source = write_files(tmp_path / "annotations", files)
    run_command("import", source, "--video", tmp_path / "videos", "--out", tmp_path / "dives")
    return tmp_path / "dives"


def test_directory_of_files_is_matched_to_videos_by_name(dives):
    assert [len(load_dive(dives / name).tracks) for name in ("reef_1", "reef_10")] == [2, 3]


def test_yolo_export_has_the_reviewed_frames_split_by_dive(dives, tmp_path):
    command = "export", dives, "--format", "yolo", "--out", (out := tmp_path / "set")
    with pytest.raises(FinwakeError, match="reviewed"):
        run_command(*command)
    for dive in dives.iterdir():
        input_hash = load_dive(dive).metadata.input_hash
        ranges = [("reviewed", 4, 6), ("reviewed", 15, 15), ("skipped", 5, 5)]
        write_corrections(dive, [FrameRangeLabel(*values, input_hash) for values in ranges])
    run_command(*command)
    assert yaml.safe_load((out / "data.yaml").read_text())["names"] == {0: "cod"}
    splits = [{p.stem for p in (out / "images" / name).iterdir()} for name in ("train", "val")]
    assert sorted(splits, key=min) == [
        {f"{d}_{n}" for n in (5, 7, 16)} for d in ("reef_10", "reef_1")
    ]
    assert read_image(next(out.rglob("reef_1_16.jpg"))).mean() == pytest.approx(150, abs=4)
    assert next(out.rglob("reef_1_5.txt")).read_text() == "0 0.175000 0.400000 0.150000 0.400000\n"
    with pytest.raises(FinwakeError, match="--overwrite"):
        run_command(*command)
    run_command(*command, "--overwrite")
    with pytest.raises(FinwakeError, match="other data"):
        run_command(*command[:-1], dives, "--overwrite")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("depth,temperature\n3,12\n", "VIAME CSV, DIVE JSON"),
        ('{"type": "FeatureCollection"}', "no known annotation format"),
        ("<svg/>", "no known annotation format"),
        (FILES["cvat.xml"][:-20], "column"),
        (FILES["cvat.xml"].replace("xtl", "left"), "xtl"),
        (FILES["cvat.xml"].replace('"10"', '"nan"'), "nan"),
        (FILES["coco.json"].replace('"image_id": 2', '"image_id": 9'), "image_id 9"),
        (FILES["biigle.csv"].replace("0.16", "99"), "99.000 s"),
        (VIAME.replace("7,,4,20,20,50", "7,,4,900,20,950"), "200×100"),
        ("frame,id,x,y,w,h\n21,1,5,5,20,20\n", "20 frames"),
    ],
)
def test_invalid_file_is_refused_and_leaves_the_dive(import_content, tmp_path, content, cause):
    import_content(VIAME)
    with pytest.raises(FinwakeError, match=cause):
        import_content(content, "--overwrite")
    assert len(load_dive(tmp_path / "dive").tracks) == 2


def test_existing_dive_needs_overwrite(import_content):
    import_content(VIAME)
    with pytest.raises(FinwakeError, match="--overwrite"):
        import_content(VIAME)
