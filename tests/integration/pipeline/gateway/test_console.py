import asyncio
import json

import aiohttp
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_harness import (
    FRAME_SIZE,
    create_test_scene,
    send_request,
    start_camera,
    start_first_track,
    start_live_run,
)

from finwake.stages.core.boxes import compute_center


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with start_live_run(tmp_path_factory.mktemp("console")) as live_run, start_camera(live_run):
        start_first_track(live_run)
        yield live_run
        live_run.stop()


async def receive_preview(viewer):
    payload = b""
    while not payload:
        await viewer.send_str("raw")
        payload = await viewer.receive_bytes()
    header_end = 4 + int.from_bytes(payload[:4])
    return json.loads(payload[4:header_end]), cv2.imdecode(
        np.frombuffer(payload[header_end:], "u1"), 1
    )


def test_slow_viewer_gets_the_latest_frame_with_its_tracks(run):
    async def receive_two_previews():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{run.url}api/view") as viewer,
        ):
            first_header, _ = await receive_preview(viewer)
            run.wait_for_frames(20)
            return first_header, *await receive_preview(viewer)

    first_header, header, image = asyncio.run(receive_two_previews())
    assert header["frame"] >= first_header["frame"] + 10
    scene, order, _ = create_test_scene()
    errors = [cv2.norm(image, scene.render_frame(index)) for index in range(len(scene))]
    assert np.argmin(errors) == order[header["frame"] % len(order)]
    assert (header["width"], header["height"]) == FRAME_SIZE

    (track,) = header["tracks"]
    point = compute_center([track[key] for key in "xywh"])
    assert run.post_command("follow", frame=header["frame"], point=point) == (200, {"track_id": 1})
    assert run.get_status()["found"] == 1


NUMBERS = st.floats() | st.integers(-(2**70), 2**70) | st.integers(-9, 400)
VALUES = st.none() | st.text(max_size=3) | NUMBERS | st.lists(NUMBERS, min_size=2, max_size=4)


@given(
    name=st.sampled_from(["follow", "release", "mark"]),
    body=st.binary(max_size=9)
    | st.dictionaries(
        st.sampled_from(["point", "box", "frame", "track_id", "label"]), VALUES, max_size=2
    ),
)
def test_any_command_succeeds_or_returns_an_error_message(run, name, body):
    status, response = send_request(f"{run.url}api/{name}", body)
    assert status == (400 if "error" in response else 200)
