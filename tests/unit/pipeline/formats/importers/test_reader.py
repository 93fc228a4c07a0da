import pytest
from hypothesis import given
from hypothesis import strategies as st

from finwake.pipeline.formats.importers.detections import read_detections
from finwake.stages.core.errors import FinwakeError

MOT = "1,1,11.5,21,30,40,1,-1,-1,-1\n3,-1,5,6,7,8,0.5,-1,-1,-1\n"
VIAME = (
    "4,0.jpg,10,-2,20,38,50,0.9,-1,ray,0.2,reef shark,0.8,(atr) big true\n2,1.jpg,0,1,2,4,6,1,-1\n"
)


def get_frames(rows, video_fps):
    """The frame that a video shows at each row's time."""
    return [frame if time_s is None else int(time_s * video_fps) for frame, time_s, *_ in rows]


def create_viame(*times_and_frames):
    return "".join(f"1,{time},{frame},9,9,69,49,1,-1,cod,1\n" for time, frame in times_and_frames)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("detections") / "boxes.csv"

    def read_text(text):
        path.write_bytes(text.encode())
        return [
            (
                scheduled.frame_index,
                scheduled.time_s,
                scheduled.command.box,
                scheduled.command.species,
            )
            for scheduled in read_detections(path)
        ]

    return read_text


def test_mot_counts_frames_and_pixels_from_one(read):
    assert read(MOT) == [(0, None, (10.5, 20, 30, 40), ""), (2, None, (4, 5, 7, 8), "")]


def test_numpy_savetxt_format_gives_the_same_boxes(read):
    lines = (" ".join(f"{float(item):.18e}" for item in line.split(",")) for line in MOT.split())
    assert read("\n".join(lines)) == read(MOT)


def test_viame_gives_corners_and_the_best_species(read):
    assert read(VIAME) == [(10, None, (-2, 20, 40, 30), "reef shark"), (0, None, (1, 2, 3, 4), "")]


def test_species_keeps_its_first_spelling(read):
    text = "".join(f"1,a.png,0,1,2,3,4,1,-1,{name},1\n" for name in ("Cod", "COD", "ling"))
    assert [species for *_, species in read(text)] == ["Cod", "Cod", "ling"]


def test_viame_frames_are_samples_at_the_stated_rate(read):
    assert get_frames(read("# metadata,fps: 5\n" + VIAME), 25) == [50, 0]


def test_numeric_viame_file_is_detected_by_its_header(read):
    text = "# 1: Detection or Track-id,2: Video or Image Identifier\n1,5,3,10,20,30,50,1,-1\n"
    assert read(text) == [(3, None, (10, 20, 20, 30), "")]


@pytest.mark.parametrize("clean", [MOT, VIAME])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("11.5", "11,5").replace("0.8", "0,8"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("-", "\N{MINUS SIGN}"),
        lambda text: text.replace(",", ", "),
        lambda text: "Dive 12\n\nframe,id,a,b,c,d\n" + text.replace("\n", "\n,,,,\n"),
    ],
)
def test_csv_variants_give_the_same_boxes(read, clean, save):
    assert read(save(clean)) == read(clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MOT + "4,1,oops,6,7,8\n", "line 3"),
        ("n/a,1,5,6,7,8\n" + MOT, "line 1"),
        ("", "no known annotation format.*MOTChallenge"),
        ("0,1,50,6,7,8\n", "frames count from 1"),
        ("1,1,5,6,-7,8\n", "negative size"),
        ("depth,temperature\n3,12\n", "no known annotation format.*MOTChallenge"),
    ],
)
def test_invalid_file_error_names_the_cause(read, text, cause):
    with pytest.raises(FinwakeError, match=cause):
        read(text)


@given(st.text('0123456789,;.-e#" \n\tx', max_size=80))
def test_any_text_is_read_or_refused(read, text):
    try:
        commands = read(text)
    except FinwakeError as error:
        assert "boxes.csv" in str(error)
    else:
        assert all(frame >= 0 and min(box[2:]) >= 0 for frame, _, box, _ in commands)


def test_flagged_ground_truth_starts_no_track(tmp_path):
    (path := tmp_path / "gt.txt").write_text("1,1,11,11,20,20,0,7,1\n1,2,51,11,20,20,1,1,1\n")
    assert [item.command.box[0] for item in read_detections(path)] == [50]
    path.write_text("1,1,11,11,20,20,0\n1,2,51,11,20,20,0\n")
    assert len(read_detections(path)) == 2


@pytest.mark.parametrize(
    "row", ['1,1,"1,052",11.5,20,20', "1;1;1.052;11,5;20;20", "1;1;1 052;11,5;20;20"]
)
def test_thousands_separator_is_not_a_decimal_mark(tmp_path, row):
    (path := tmp_path / "boxes.csv").write_text(f"{row[1].join('125555')}\n{row}\n")
    assert read_detections(path)[-1].command.box == (1051, 10.5, 20, 20)


@pytest.mark.parametrize(
    ("rows", "expected_frames"),
    [
        ([("00:00:01.200000", 6), ("00:00:01.400000", 7)], [30, 35]),
        ([("0:00:01", 5), ("0:00:01.200000", 6)], [25, 30]),
        ([("00:01.2", 6), ("00:01.4", 7)], [30, 35]),  # as a spreadsheet saves them
        ([("00:00.1", 3), ("00:41.2", 1031)], [3, 1031]),
        ([("00:00:01", 6), ("00:01:00", 301)], [30, 1505]),
        ([("1.2", 6), ("1.4", 7)], [30, 35]),
        ([("00:00:01.200", 6), ("", 7)], [30, 35]),
        ([("00:00:01.200", 30), ("00:00:09.000", 31)], [30, 225]),  # a gap in the recording
        ([("00:00:00.000000", 6), ("00:00:00.000000", 7)], [6, 7]),
        ([("12:00:01.png", 6), ("12:00:02.png", 7)], [6, 7]),
    ],
)
def test_viame_without_fps_uses_its_times(read, rows, expected_frames):
    assert get_frames(read(create_viame(*rows)), 25) == expected_frames


@given(
    st.sampled_from([24, 25, 30, 30 / 1.001, 60]), st.integers(0, 10**5), st.sampled_from([3, 6])
)
def test_rounded_viame_time_selects_its_own_frame(read, fps, frame, decimal_count):
    minutes, seconds = divmod(round(frame / fps, decimal_count), 60)
    time = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:.{decimal_count}f}"
    assert get_frames(read(create_viame((time, frame))), fps) == [frame]


@pytest.mark.parametrize(
    "rows",
    [[("00:00:01", 6)], [("12:00:01 AM", 6)], [("00:01.2", 6), ("00:09.0", 7)]],
)
def test_viame_with_ambiguous_times_asks_for_fps(read, rows):
    with pytest.raises(FinwakeError, match="metadata,fps"):
        read(create_viame(*rows))
    assert get_frames(read("# metadata,fps: 5\n" + create_viame(*rows)), 25)[0] == 30


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frame,id,x1,y1,x2,y2\n1,1,100,100,160,140\n", "column 5 is named 'x2'"),
        ("Frame;ID;X Min;Y Min;X Max;Y Max\n1;1;100;100;160;140\n", "column 5 is named 'X Max'"),
        ("# frame id xc yc w h\n1 1 100 100 60 40\n", "column 3 is named 'xc'"),
        ("frame,class,x,y,w,h\n1,1,100,100,60,40\n", "column 2 is named 'class'"),
        ("xmin,ymin,xmax,ymax,confidence,class,name\n9,9,69,49,0.9,0,cod\n", "column 1"),
        ("frame,time_s,track_id,x,y,w,h,status\n3,0.1,1,9,9,60,40,seen\n", "column 2"),
        ("1,1,100,100,160,140,0.9\n", "3 to 6 may be corners"),
        ("1,1,100,100,160,140,0.9,0\n2,1,104,100,164,140,0.9,0\n", "3 to 6 may be corners"),
        (
            "1,1,100,100,160,140,1,-1,-1,-1\n2,1,108,99,169,139,1,-1,-1,-1\n",
            "3 to 6 may be corners",
        ),
        ("1,1,7,200,5,260,50\n", "4 to 7 may be corners"),
        ("1,0,0.9,200,100,260,140\n", "only fractions"),
        ("1,0,0.5,0.5,0.2,0.1,0.9\n", "fractions of the image"),
        ("frame,id,x,y,w,h\n1,1,0.5,0.5,0.2,0.1\n", "fractions of the image"),
        ("0 0.5 0.5 0.2 0.1 0.9\n", "fractions of the image"),
        ("1,100,100,160,140,0.9,0\n", "another order"),
        ("1,100.5,100,160,140,7,0.9\n", "id must be a whole number"),
        ("1,a.png,0,0.1,0.1,0.3,0.2,1,-1,cod,1\n", "fractions of the image"),
    ],
)
def test_table_in_another_layout_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(FinwakeError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "frame,id,left,top,width,height\n1,1,11,21,60,40\n",
        "frame,id,left,top,width,height\n1;1;11;21;60;40\n",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n1,1,11,21,60,40,1,-1,-1,-1\n",
        "frame,track_id,x1,y1,w,h\n1,1,11,21,60,40\n",
        "1,1,11,21,60,40,1,-1,-1,-1\n2,1,15,23,60,41,1,-1,-1,-1\n",
        "1,1,11,21,60,40,1,1,0.8\n",
        "1,1,11,21,60,40\n2,1,110,21,60,40\n",
    ],
)
def test_mot_box_near_the_origin_is_not_taken_for_corners(read, text):
    assert read(text)[0] == (0, None, (10, 20, 60, 40), "")
