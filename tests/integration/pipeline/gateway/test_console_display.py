"""The console's gestures, layout and alarms in Chromium, with scripted status responses."""

from contextlib import ExitStack

import pytest
from browser import TIMEOUT_MS, open_chromium_page
from live_harness import start_camera, start_live_run
from playwright.sync_api import expect

expect.set_options(timeout=TIMEOUT_MS)
LIST_SMALL_CONTROLS = """() => [...document.querySelectorAll("button, input, summary, a")]
    .filter((control) => control.checkVisibility())
    .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 48)
    .map((control) => control.outerHTML)"""


def create_track(track_id, state, **fields):
    defaults = {"confidence": 0.9, "found_s": 0, "last_s": 4, "species": ""}
    flags = {"is_selected": False, "is_counted": True}
    return {"track_id": track_id, "state": state} | defaults | flags | fields


class Console:
    """The page of a real run. Its commands are recorded, and do not reach the run."""

    def __init__(self, run, page):
        self.page, self.commands, self.status = page, [], run.get_status()
        page.unroute_all()
        page.route("**/api/status", lambda route: route.fulfill(json=self.status))
        page.route("**/api/{follow,release}", self._record_command)
        page.set_viewport_size({"width": 1024, "height": 768})
        page.goto(run.url)
        expect(page.locator("#frozen")).to_be_hidden()
        self._devtools = page.context.new_cdp_session(page)

    def _record_command(self, route):
        self.commands.append((route.request.url.rpartition("/")[2], route.request.post_data_json))
        route.fulfill(json={"track_id": 30})

    def touch_screen(self, *steps):
        """Each step is the positions of the fingers."""
        previous_count = 0
        for positions in (*steps, []):
            kind = "Start" if len(positions) > previous_count else "Move" if positions else "End"
            points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(positions)]
            event = {"type": f"touch{kind}", "touchPoints": points}
            self._devtools.send("Input.dispatchTouchEvent", event)
            previous_count = len(positions)


@pytest.fixture(scope="module")
def run_and_page(tmp_path_factory):
    with ExitStack() as stack:
        run = stack.enter_context(start_live_run(tmp_path_factory.mktemp("console")))
        stack.enter_context(start_camera(run))
        page = stack.enter_context(open_chromium_page(has_touch=True))
        # The overlay would swallow a gesture whenever a loaded machine delays a frame.
        page.add_init_script(
            'onload = () => (document.getElementById("frozen").style.pointerEvents = "none")'
        )
        yield run, page


@pytest.fixture
def console(run_and_page):
    return Console(*run_and_page)


def test_pinch_and_swipe_start_no_track_and_a_sliding_tap_is_a_click(console):
    console.touch_screen([(300, 300)], [(300, 300), (340, 340)], [(240, 240), (400, 400)])
    console.touch_screen([(300, 300)], [(450, 304)])
    for end in ((310, 310), (380, 360)):
        with console.page.expect_response("**/api/follow"):
            console.touch_screen([(300, 300)], [end])
    assert [set(body) for _, body in console.commands] == [{"point", "frame"}, {"box", "frame"}]


def test_undo_cancels_release_all_and_a_new_track_is_not_included(console):
    page = console.page
    page.tap("#release-all")
    page.tap("#undo")
    expect(page.locator("#pending-release")).to_be_hidden()
    for _ in range(2):
        with page.expect_response("**/api/follow"):
            page.tap("#video")
        page.tap("#release-all")
    assert [name for name, _ in console.commands] == ["follow", "release", "follow"]


def test_clicked_fish_has_the_first_card_and_values_are_labelled(console):
    page, cards = console.page, console.page.locator(".card")
    tracks = [create_track(track_id, "lost") for track_id in range(1, 29)]
    tracks += [create_track(29, "seen", is_selected=True, is_counted=False)]
    tracks += [create_track(30, "seen", species="<i>Cod</i>")]
    console.status |= {"fish": tracks, "time_s": 20}
    console.status["telemetry"]["depth_m"] = -0.01
    expect(cards).to_have_count(30)
    cards.nth(27).scroll_into_view_if_needed()
    page.tap("#video")
    expect(cards.last).to_contain_class("selected")
    expect(cards.last).to_be_in_viewport(ratio=1)
    expect(cards.last).to_contain_text("<i>Cod</i>Tracked for 0:04Confidence 90%")
    expect(cards.nth(28)).to_contain_text("Not counted")
    expect(cards.first).to_contain_text("Lost 16 s ago")
    expect(page.locator("#counts")).to_contain_text("In view1")
    expect(page.locator("#telemetry dd").first).to_have_text("0.0 m")
    expect(page.locator("#stages")).to_be_hidden()


def test_layouts_fit_with_48_px_controls_and_the_theme_survives_a_reload(console):
    page = console.page
    console.status["fish"] = [create_track(1, "seen")]
    page.tap("#toggle-theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator(".card")).to_have_count(1)
    page.tap("#show-dives")
    expect(page.locator("#dives")).to_contain_text("Recording")
    page.keyboard.press("Escape")
    for width, height in ((1366, 768), (768, 1024), (480, 300)):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator("aside")).to_be_visible(visible=height > 300)
        assert page.evaluate(LIST_SMALL_CONTROLS) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("document.documentElement.scrollHeight") == 300
    assert page.locator("#video").bounding_box()["height"] >= 250


def test_alarm_clears_after_a_request_that_never_ends_and_names_an_old_token(console):
    page, alarm = console.page, console.page.locator("#alarm")
    with page.expect_request("**/api/status"):
        page.route("**/api/status", lambda route: None)
    expect(alarm).to_contain_text("not answering")
    page.route("**/api/status", lambda route: route.fulfill(json=console.status))
    expect(alarm).not_to_contain_text("not answering")
    page.route("**/api/status", lambda route: route.fulfill(status=401, json={"error": "token"}))
    expect(alarm).to_contain_text("token is out of date")
