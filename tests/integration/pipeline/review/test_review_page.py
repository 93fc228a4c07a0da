import re
from contextlib import contextmanager
from urllib.error import HTTPError

import pytest
from browser import TIMEOUT_MS, open_chromium_page
from cli_runner import format_box_option, read_csv, run_cli, run_cli_expecting_error
from playwright.sync_api import expect
from review_server import start_review
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline import load_dive
from finwake.pipeline.review.tracks_writer import PENDING_FILE
from finwake.pipeline.storage.corrections import format_correction, read_corrections
from finwake.stages.core.boxes import compute_center, compute_iou

NAME = "<b>cod</b>"
expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def open_review(dive):
    with start_review(dive) as server, open_chromium_page() as page:
        page.goto(server.url)
        yield page


def to_screen_point(page, x, y):
    area = page.locator("#frame").bounding_box()
    scale = min(area["width"] / 640, area["height"] / 360)
    left, top = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    return left + scale * (x - 320), top + scale * (y - 180)


def drag_box(page, box):
    page.mouse.move(*to_screen_point(page, *box[:2]))
    page.mouse.down()
    page.mouse.move(*to_screen_point(page, box[0] + box[2], box[1] + box[3]))
    page.mouse.up()


def seek_frame(page, frame):
    page.locator("#scrub").fill(str(frame))
    expect(page.locator("#position")).to_contain_text(f"frame {frame} ")


def test_every_track_correction_reaches_the_tables(tmp_path, reef, reef_video):
    arguments = [
        "track",
        reef_video,
        *format_box_option(reef.get_ground_truth(0)[0].box),
        *format_box_option(reef.get_ground_truth(0)[1].box),
    ]
    run_cli(*arguments, "--out", tmp_path)
    with open_review(tmp_path) as page:
        track_buttons, notice = page.locator("#frame-tracks button"), page.locator("#notice")

        def expect_saved(text):
            expect(notice).to_contain_text(f"Saved: {text}")

        def click_fish(fish_index, frame):
            page.mouse.click(
                *to_screen_point(
                    page, *compute_center(reef.get_ground_truth(frame)[fish_index].box)
                )
            )

        expect(track_buttons).to_have_text(["1", "2"])
        page.click("#next-uncertain")
        expect(notice).to_contain_text("Least certain 1 of")
        seek_frame(page, 9)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#position")).to_contain_text("frame 10 ")

        click_fish(0, 10)
        page.keyboard.type(NAME)
        page.keyboard.press("Enter")
        expect_saved("name")
        expect(track_buttons).to_have_text([f"1 {NAME}", "2"])
        page.keyboard.press("Alt+s")
        expect_saved("split")
        expect(track_buttons).to_have_text(["2", f"3 {NAME}"])
        click_fish(0, 10)
        page.keyboard.press("Alt+m")
        seek_frame(page, 2)
        click_fish(0, 2)
        expect_saved("merge")

        page.keyboard.press("Alt+a")
        drag_box(page, reef.get_ground_truth(2)[3].box)
        expect_saved("add track 4 at frame 2")
        seek_frame(page, 10)
        expect(track_buttons).to_have_text([f"1 {NAME}", "2", "4"])
        click_fish(1, 10)
        page.keyboard.press("Delete")
        expect_saved("delete")
        expect(track_buttons).to_have_count(2)
        page.keyboard.press("Alt+z")
        expect(notice).to_contain_text("Undid: delete track")
        expect(track_buttons).to_have_count(3)

        click_fish(1, 10)
        page.keyboard.press("Alt+f")
        drag_box(page, reef.get_ground_truth(10)[1].box)
        expect_saved("fix track 2 at frame 10")
        page.keyboard.press("Alt+r")
        expect_saved("mark as reviewed frames 10 to 10")  # not the frames that were skipped
        for key in ("Alt+g", "0", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#position")).to_contain_text("frame 0 ")
        page.keyboard.press("Alt+b")
        seek_frame(page, 10)
        page.keyboard.press("Alt+r")
        expect_saved("mark as reviewed frames 0 to 10")
        page.click("#count-to")
        expect_saved("count only frames 0 to 10")
        assert "another run" in run_cli_expecting_error(
            *arguments, "--out", tmp_path, "--overwrite"
        )

    rows = read_csv(tmp_path / "tracks.csv")
    boxes = {
        (int(row["frame"]), int(row["track_id"])): [float(row[name]) for name in "xywh"]
        for row in rows
    }
    assert compute_iou(boxes[10, 2], reef.get_ground_truth(10)[1].box) > 0.9
    assert compute_iou(boxes[12, 4], reef.get_ground_truth(12)[3].box) > 0.4
    assert {row["species"] for row in rows if row["track_id"] == "1"} == {NAME}
    summary = load_dive(tmp_path).summary.iloc[0]
    assert (summary.reviewed, summary.tracks) == (True, 3)

    swapped = [
        "track",
        reef_video,
        *arguments[4:],
        *arguments[2:4],
        "--out",
        tmp_path,
        "--overwrite",
    ]
    assert "no longer attaches: frames 0 to 10 reviewed" in run_cli(*swapped).stderr
    assert load_dive(tmp_path).fish.set_index("track_id").species.to_dict() == {
        1: "",
        2: NAME,
        4: "",
    }


def test_typed_text_names_the_selected_fish_and_runs_no_command(tmp_path, reef_video):
    write_dive(
        tmp_path,
        {1: create_linear_path(100 + 100j), 2: create_linear_path(400 + 100j)},
        1,
        video=reef_video,
    )
    names = ["Red drum", "sixbar wrasse", "Sphyrna zygaena sp. 2", "FANG BLENNY"]
    with open_review(tmp_path) as page:
        track_buttons, notice = page.locator("#frame-tracks button"), page.locator("#notice")
        expect(track_buttons).to_have_count(2)
        page.click("#mark-reviewed")  # a focused button must not take a later space or Enter
        expect(notice).to_contain_text("Saved: mark as reviewed frames 0 to 0")
        page.keyboard.type("\nzebra shark x\n")
        expect(notice).to_contain_text("first click it")
        for index, name in enumerate(names):
            seek_frame(page, index)
            if index % 2:
                track_buttons.first.click()
            else:
                page.mouse.click(*to_screen_point(page, 100, 100))
            page.keyboard.type(f"{name}\n")
            expect(notice).to_contain_text(f"Saved: name track 1 {name}")
            expect(track_buttons).to_have_text([f"1 {name}", "2"])
        expect(page.locator("#position")).to_contain_text("frame 3 ")
    assert [correction.species for correction in read_corrections(tmp_path)[1:]] == names


def test_name_typed_during_a_save_is_queued(tmp_path, reef_video):
    write_dive(
        tmp_path,
        {1: create_linear_path(100 + 100j), 2: create_linear_path(400 + 100j)},
        1,
        video=reef_video,
    )
    with open_review(tmp_path) as page:
        track_buttons, held_routes = page.locator("#frame-tracks button"), []
        page.route("**/api/track-edits*", lambda route: held_routes.append(route), times=1)
        for index, name in enumerate(("cod", "ling")):
            track_buttons.nth(index).click()
            page.keyboard.type(f"{name}\n")
        held_routes[0].continue_()
        expect(track_buttons).to_have_text(["1 cod", "2 ling"])


def test_track_actions_are_disabled_while_the_fish_is_off_screen(tmp_path, reef_video):
    paths = {
        1: create_linear_path(100 + 100j, interval_s=(0, 0.4)),
        2: create_linear_path(400 + 100j),
    }
    write_dive(tmp_path, paths, 1, video=reef_video)
    with open_review(tmp_path) as page:
        notice = page.locator("#notice")
        page.locator("#frame-tracks button").first.click()
        seek_frame(page, 20)
        for button in ("#delete", "#split", "#fix", "#merge"):
            expect(page.locator(button)).to_be_disabled()
        for key in ("Delete", "Alt+s", "Alt+m"):
            page.keyboard.press(key)
        page.keyboard.type("cod\n")
        expect(notice).to_contain_text("first click it")

        seek_frame(page, 5)
        page.keyboard.press("Alt+m")
        seek_frame(page, 20)
        page.keyboard.press("Delete")
        page.mouse.click(*to_screen_point(page, 400, 100))
        expect(notice).to_contain_text("1 and 2 are separate fish in 10 of frames 0 to 9")
        seek_frame(page, 5)
        page.keyboard.press("Delete")
        expect(notice).to_contain_text("Saved: delete")
        assert list(map(format_correction, read_corrections(tmp_path))) == [
            "delete: the fish at 75,90,50,20@5"
        ]
        page.keyboard.press("Control+z")
        expect(notice).to_contain_text("Undid: delete track")


def test_page_reports_a_failed_tracks_csv_write(tmp_path, reef_video):
    write_dive(tmp_path, {1: create_linear_path(100 + 100j)}, 1, video=reef_video)
    (tmp_path / "tracks.csv").write_text("the rows before the correction")
    (tmp_path / PENDING_FILE).mkdir()
    with open_review(tmp_path) as page:
        page.locator("#frame-tracks button").click()
        page.keyboard.type("cod\n")
        for status in ("#notice", "#tracks-csv"):
            expect(page.locator(status)).to_contain_text("tracks.csv could not be written")
        assert not (tmp_path / "tracks.csv").exists()
        (tmp_path / PENDING_FILE).rmdir()
    assert {row["species"] for row in read_csv(tmp_path / "tracks.csv")} == {"cod"}


def write_cod_dive(directory, video, **options):
    """Tracks 1 and 2 are in every frame, and tracks 3 and 4 in frames 10 to 14."""
    paths = {
        track_id: create_linear_path(120 * track_id + 40j, interval_s=interval_s)
        for track_id, interval_s in enumerate([(0, 9), (0, 9), (0.4, 0.6), (0.4, 0.6)], 1)
    }
    return write_dive(directory, paths, 1, video=video, **options)


def expect_maxn(page, *expected):
    expect(page.locator(".maxn-row")).to_have_text(list(expected))


def test_grid_and_sign_off_complete_a_directory(tmp_path, reef_video):
    for name in "ab":
        write_cod_dive(tmp_path / name, reef_video)
    with open_review(tmp_path) as page:
        crops, notice = page.locator(".crop"), page.locator("#notice")
        expect_maxn(page, "Unnamed4to check", "All fish4")
        page.keyboard.press("Alt+c")
        page.select_option("#grid-order", "time")
        expect(page.locator(".crop img")).to_have_count(4)
        expect(page.locator("#suggestion-status")).to_be_empty()
        crops.first.hover()
        expect(page.locator(".sequence")).to_have_count(1)
        crops.first.click()
        crops.nth(2).click(modifiers=["Shift"])
        page.keyboard.type("cod\n")
        expect(notice).to_have_text("Saved: name 3 tracks cod.")
        crops.filter(has_text=re.compile("^4")).click()
        page.keyboard.press("Backspace")
        expect(notice).to_have_text("Saved: delete track 4.")
        page.keyboard.press("Alt+v")
        expect(notice).to_contain_text("cod: 3 in this frame")
        expect(page.locator("#position")).to_contain_text("frame 10 ")
        page.keyboard.press("Alt+v")
        expect_maxn(page, "cod3✓ verified", "All fish3")
        expect(page.locator("#show-dives")).to_have_text("Dives: 1 of 2 done")

        page.keyboard.press("Alt+j")
        expect(page.locator("#name")).to_have_text("b")
        # The video and the boxes are those of the first dive, so its labels are suggested.
        titles = ["Suggested: cod", "Suggested: not a fish"]
        expect(page.locator(".group h3")).to_have_text(titles)
        page.get_by_role("button", name="Select 3").click()
        page.keyboard.press("Enter")
        expect(notice).to_have_text("Saved: name 3 tracks cod.")
        crops.filter(has_text=re.compile("^4")).click()
        page.keyboard.press("1")
        expect_maxn(page, "cod4to check", "All fish4")
        page.keyboard.press("Alt+p")
        expect(notice).to_contain_text("cod: 4 in this frame")
        page.keyboard.press("Alt+v")
        expect(page.locator("#show-dives")).to_have_text("Dives: 2 of 2 done")
        page.locator(".maxn-row").first.click()
        page.fill("#school-count", "20")
        page.keyboard.press("Enter")
        expect_maxn(page, "cod24to check", "All fish24")
        page.click("#show-dives")
        expect(page.locator("#dives tr")).to_have_text(["a301 of 1✓ Done", "b400 of 1To do"])
    rows = [load_dive(tmp_path / name).summary.iloc[1] for name in "ab"]
    assert [(row.maxn, row.maxn_verified) for row in rows] == [(3, True), (24, False)]


def test_missed_fish_is_added_by_its_candidate_box_or_by_a_click(tmp_path, reef, reef_video):
    write_dive(tmp_path, {1: create_linear_path(30 + 15j)}, 1, video=reef_video, species={1: "cod"})
    with open_review(tmp_path) as page:
        expect(page.locator("#position")).to_contain_text("frame 0 ")
        page.fill("#retrack-seconds", "601")
        page.click("#add")
        page.mouse.click(*to_screen_point(page, 300, 200))
        expect(page.locator("#notice")).to_contain_text("from 0 to 600 seconds")
        page.fill("#retrack-seconds", "0")
        with page.expect_response("**/candidates*") as response:
            page.keyboard.press("Alt+p")
        candidate = response.value.json()[0]
        expect(page.locator("#frame")).to_have_attribute(
            "data-candidate-count", re.compile("[1-9]")
        )
        page.mouse.click(*to_screen_point(page, *compute_center(candidate)))
        expect_maxn(page, "cod2to check", "All fish2")
        page.keyboard.press("Alt+z")
        expect_maxn(page, "cod1to check", "All fish1")
        seek_frame(page, 5)
        page.keyboard.press("Alt+a")
        expected_box = reef.get_ground_truth(5)[0].box
        page.mouse.click(*to_screen_point(page, *compute_center(expected_box)))
        expect_maxn(page, "cod2to check", "All fish2")
    assert compute_iou(read_corrections(tmp_path)[0].boxes[0].box, expected_box) > 0.4


def test_marked_transect_reaches_the_samples_table(tmp_path, reef_video):
    write_cod_dive(tmp_path, reef_video)
    with start_review(tmp_path) as server, open_chromium_page() as page:
        page.goto(server.url)
        seek_frame(page, 4)
        page.keyboard.press("Alt+b")
        seek_frame(page, 12)
        page.keyboard.press("Alt+t")
        actions = page.locator("#actions li button:first-child")
        expect(actions).to_have_text(["mark as a transect frames 4 to 12"])
    dive = load_dive(tmp_path)
    (sample,) = dive.samples.itertuples()
    assert (sample.transect, sample.from_s) == ("review-1", dive.frames.time_s[4])
    assert sample.to_s == pytest.approx(dive.frames.time_s[13])


def test_each_tab_undoes_only_its_own_corrections(tmp_path, reef_video):
    write_cod_dive(tmp_path, reef_video)
    with start_review(tmp_path) as server, open_chromium_page() as page:
        page.goto(server.url)
        actions, notice = page.locator("#actions li button:first-child"), page.locator("#notice")
        seek_frame(page, 12)
        page.keyboard.press("Alt+x")
        expect(page.locator("#frame-status")).to_have_text("Not counted: in an excluded range")
        edits = [{"species": "ling", "track_ids": [2]}]
        server.call_api("track-edits", {"edits": edits, "track_id_epoch": 0})  # the other tab
        expect(actions).to_have_text(["name track 2 ling", "exclude frames 12 to 12"])
        page.keyboard.press("Alt+z")
        expect(notice).to_have_text("Undid: exclude frames 12 to 12.")
        expect(actions).to_have_text(["name track 2 ling"])
        expect(page.locator("#undo")).to_be_disabled()
        page.keyboard.press("Alt+y")
        expect(actions).to_have_text(["name track 2 ling", "exclude frames 12 to 12"])
        seek_frame(page, 0)
        actions.first.click()
        expect(page.locator("#frame-tracks [aria-pressed=true]")).to_have_text("2 ling")
        page.get_by_role("button", name="Remove").last.click()
        expect(actions).to_have_text(["name track 2 ling"])

        page.mouse.move(*(point := to_screen_point(page, 120, 40)))
        page.mouse.wheel(0, -700)  # about 4 times, around the pointer
        page.wait_for_timeout(200)
        page.mouse.click(point[0] + 80, point[1])  # outside the box without the zoom
        expect(page.locator("#frame-tracks [aria-pressed=true]")).to_have_text("1")
        page.route("**/api/**", lambda route: route.abort())
        page.keyboard.press("Delete")
        expect(notice).to_have_text("Finwake is not answering.")


def test_species_list_resolves_and_restricts_names(tmp_path, reef_video):
    dive, list_path = write_cod_dive(tmp_path / "a", reef_video), tmp_path / "species.csv"
    list_path.write_text("scientific name,common name\nGadus morhua,cod\n")
    with start_review(dive, arguments=["--species-list", list_path]) as server:
        assert [taxon["name"] for taxon in server.call_api("species?text=co")] == ["Gadus morhua"]
        body = {"edits": [{"species": "Cod", "track_ids": [1]}], "track_id_epoch": 0}
        server.call_api("track-edits", body)
        with pytest.raises(HTTPError, match="400") as error:
            server.call_api("track-edits", body | {"edits": [{"species": "x", "track_ids": [2]}]})
        error.value.close()
    assert [correction.species for correction in read_corrections(dive)] == ["Gadus morhua"]
