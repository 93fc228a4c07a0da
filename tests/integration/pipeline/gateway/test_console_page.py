"""The console in Chromium."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from browser import TIMEOUT_MS, open_chromium_page
from live_harness import (
    FRAME_SIZE,
    get_true_box,
    start_camera,
    start_first_track,
    start_live_run,
    start_sender,
    wait_until,
)
from playwright.sync_api import expect

from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.core.boxes import compute_iou

expect.set_options(timeout=TIMEOUT_MS)
GET_MEAN_COLOR = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const sums = [0, 0, 0, 0];
    data.forEach((value, index) => (sums[index % 4] += value));
    return sums.slice(0, 3).map((sum) => (4 * sum) / data.length);
}"""
# Reads the frame index and presses in one task, so that the frame cannot change in between.
PRESS_ON_FISH = """(canvas, [boxes, [width, height], isDrag]) => {
    const [x, y, w, h] = boxes[canvas.dataset.frame % boxes.length];
    const bounds = canvas.getBoundingClientRect();
    const scale = Math.min(bounds.width / width, bounds.height / height);
    const getPosition = (frameX, frameY) => ({
        clientX: bounds.x + (bounds.width - scale * width) / 2 + scale * frameX,
        clientY: bounds.y + (bounds.height - scale * height) / 2 + scale * frameY,
    });
    const center = getPosition(x + w / 2, y + h / 2);
    const [start, end] = isDrag ? [getPosition(x, y), getPosition(x + w, y + h)] : [center, center];
    const pointer = { pointerId: 1, pointerType: "mouse", isPrimary: true, bubbles: true };
    canvas.dispatchEvent(new PointerEvent("pointerdown", { ...start, ...pointer }));
    return [end.clientX, end.clientY];
}"""


def select_fish(page, fish_index, is_drag):
    """Press on a fish, wait until it has moved, and release the button."""
    boxes = [get_true_box(frame, fish_index) for frame in range(120)]
    x, y = page.locator("#video").evaluate(PRESS_ON_FISH, [boxes, FRAME_SIZE, is_drag])
    page.wait_for_timeout(700)
    page.mouse.move(x, y)
    page.mouse.up()


def get_track_ids(run):
    return [track["track_id"] for track in run.get_status()["fish"]]


def test_pilot_tracks_marks_and_releases_and_sees_an_outage(tmp_path):
    with start_live_run(tmp_path) as run, open_chromium_page(900, 600) as page:
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(run.url)
        frozen, cards, markers = (page.locator(css) for css in ("#frozen", ".card", "#markers li"))
        expect(frozen).to_contain_text(f"udp://127.0.0.1:{run.camera_port}")
        expect(page.locator("#link-errors")).to_contain_text(f"port {run.mavlink_port}")
        expect(page.locator("#telemetry dd").first).to_have_text("—")
        page.click("#mark")
        expect(markers).to_contain_text("before the video")

        with start_camera(run), start_sender(generate_telemetry(), run.mavlink_port):
            expect(frozen).to_be_hidden()
            expect(page.locator("#telemetry")).to_contain_text(re.compile(r"Water1[01]\.\d °C"))
            expect(page.locator("#stages")).to_contain_text(re.compile(r"evaluation[1-9]\d*/s"))
            for fish_index, is_drag in enumerate((True, False)):
                select_fish(page, fish_index, is_drag)
                expect(cards.nth(fish_index)).to_contain_text(f"Fish {fish_index + 1}Tracked")
            thumbnail, video = cards.first.locator("canvas"), page.locator("#video")
            wait_until(lambda: sum(thumbnail.evaluate(GET_MEAN_COLOR)) > 100, "a thumbnail")
            expect(page.locator("#recording")).to_contain_text(re.compile("^Recording.*h of disk"))
            expect(page.locator("#counts")).to_contain_text("MaxN, clicked2")

            page.fill("#label", "<b>reef</b>")
            page.keyboard.press("Enter")
            expect(markers.first).to_contain_text("<b>reef</b>")
            expect(page.locator("#events")).not_to_contain_text("reef")
            raw_red = video.evaluate(GET_MEAN_COLOR)[0]
            for label in ("Red drum", "remora", "Moray eel"):
                page.click("#enhance", click_count=2)  # a focused button must not take the keys
                page.keyboard.type(f" {label}\n")
                expect(markers.first).to_contain_text(label)
                expect(page.locator("#label")).not_to_be_focused()
            assert get_track_ids(run) == [1, 2]
            expect(page.locator("#enhance")).to_have_attribute("aria-pressed", "false")
            page.keyboard.press("Alt+e")
            wait_until(lambda: video.evaluate(GET_MEAN_COLOR)[0] > 1.3 * raw_red, "enhancement")

            # Another client's selection does not change which fish this console releases.
            assert run.post_command("follow", box=[5, 150, 30, 20]) == (200, {"track_id": 3})
            expect(cards).to_have_count(3)
            page.keyboard.press("Alt+r")
            expect(cards).to_have_text([re.compile("Fish 1"), re.compile("Fish 3")])
            page.keyboard.press("Alt+Shift+R")
            expect(cards).to_have_count(0)
        expect(frozen).to_contain_text(re.compile("FROZEN [2-9]"))
        for marker_count in (6, 7):
            page.click("#mark")
            expect(markers).to_have_count(marker_count)
        last_frame_time_s = run.get_status()["time_s"]
        rows = run.stop()
        expect(page.locator("#alarm")).to_contain_text("not answering")
    assert all(url.startswith((run.url, "data:")) for url in requested_urls)
    with DiveDatabase(run.dive_directory) as database:
        marker_times_s = [time_s for _, time_s, _ in database.get_markers()]
    assert len(marker_times_s) == 7
    assert last_frame_time_s + 1 < marker_times_s[-2] < marker_times_s[-1]
    for fish_index in (0, 1):
        first_row = next(row for row in rows if row["track_id"] == str(fish_index + 1))
        box = [float(first_row[key]) for key in "xywh"]
        assert compute_iou(box, get_true_box(int(first_row["frame"]), fish_index)) > 0.3


def test_other_site_can_embed_the_console_only_with_the_token(tmp_path):
    (site_directory := tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=site_directory)
    with (
        start_live_run(tmp_path) as run,
        start_camera(run),
        ThreadingHTTPServer(("127.0.0.2", 0), handler) as other_server,
        open_chromium_page(700, 900, has_touch=True) as page,
    ):
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        (site_directory / "index.html").write_text(
            f'<iframe id="bare" src="{run.url}"></iframe>'
            f'<iframe id="widget" src="{run.token_url}" width="640" height="700"></iframe>'
        )
        start_first_track(run)
        page.goto(f"http://127.0.0.2:{other_server.server_port}/")
        send_requests = """async (url) => {
            await fetch(url + "api/release", { method: "POST", mode: "no-cors" }).catch(() => {});
            const socket = new WebSocket(url.replace("http", "ws") + "api/view");
            const event = await new Promise((done) => (socket.onopen = socket.onerror = done));
            return [event.type, await fetch(url + "api/status").then(() => "read", () => "error")];
        }"""
        assert page.evaluate(send_requests, run.url) == ["error", "error"]
        expect(page.frame_locator("#bare").locator("#video")).to_have_count(0)
        widget = page.frame_locator("#widget")
        expect(widget.locator("#frozen")).to_be_hidden()
        run.wait_for_frames(3)
        assert get_track_ids(run) == [1]
        widget.get_by_label("Release fish 1").tap()
        wait_until(lambda: not run.get_status()["fish"], "the release")
        other_server.shutdown()
