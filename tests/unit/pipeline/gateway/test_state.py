import asyncio
import re
import time

import pytest
from frame_results import create_live_state, create_result, get_track_box

from finwake.pipeline.gateway.state import MAX_COMMANDS_PER_SECOND
from finwake.pipeline.runtime.messages import CaptureStatus, CommandAck, MarkerAdded
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import PointPromptCommand, StartTrackCommand


@pytest.fixture
def set_time(monkeypatch):
    return lambda time_s: monkeypatch.setattr(time, "monotonic", lambda: time_s)


def test_start_commands_of_one_frame_get_the_track_managers_ids(tmp_path):
    requests, commands = [], [StartTrackCommand(get_track_box(index)) for index in (1, 2, 3)]

    async def start_tracks():
        state = create_live_state(tmp_path, requests.append)
        tasks = [asyncio.create_task(state.start_track(command)) for command in commands]
        await asyncio.sleep(0)
        for request in requests:
            state.apply_message(CommandAck(request.request_id, 4, request.command.box))
        # No record overlaps its command, and the second command gets no track.
        track_ids = [9, None, 8]
        state.apply_message(
            create_result(4, [8, 9], commands=commands[::2], command_track_ids=track_ids)
        )
        return await asyncio.gather(*tasks, return_exceptions=True)

    first, second, third = asyncio.run(start_tracks())
    assert (first, type(second), third) == (9, FinwakeError, 8)
    assert "limit" in str(second)


def test_start_command_fails_if_its_frame_is_lost(tmp_path):
    async def start_track():
        state = create_live_state(tmp_path, (requests := []).append)
        task = asyncio.create_task(state.start_track(StartTrackCommand(get_track_box(1))))
        await asyncio.sleep(0)
        state.apply_message(CommandAck(requests[0].request_id, 4, get_track_box(1)))
        state.apply_message(create_result(5, [1]))
        await task

    with pytest.raises(FinwakeError, match="restart"):
        asyncio.run(start_track())


def test_click_on_a_track_is_sent_with_its_box_unless_a_user_has_selected_it(tmp_path):
    requests = []

    async def click_tracks():
        state = create_live_state(tmp_path, requests.append)
        state.apply_message(create_result(0, [1, 2], command_track_ids=[1]))
        assert await state.start_track(PointPromptCommand(25, 5)) == 1
        task = asyncio.create_task(state.start_track(PointPromptCommand(45, 5)))
        await asyncio.sleep(0)
        task.cancel()

    asyncio.run(click_tracks())
    assert [request.command for request in requests] == [StartTrackCommand(get_track_box(2))]


def test_markers_in_an_outage_have_their_own_times_across_a_restart(tmp_path, set_time):
    set_time(100.0)
    state = create_live_state(tmp_path)
    state.apply_message(create_result(6))
    state.apply_message(create_result(7))
    assert [state.add_marker("a", index).time_s for index in (6, None, 7)] == [6, 7, 7.001]
    set_time(130.0)
    assert state.add_marker("a", 7).time_s == 37
    set_time(145.0)
    state = create_live_state(tmp_path, (messages := []).append)
    state.apply_message(CaptureStatus(frame_count=8))
    state.add_marker("a", None)
    assert messages == [MarkerAdded(7, 52, "a")]


def test_marker_before_any_video_has_its_utc_time_in_its_label(tmp_path):
    state = create_live_state(tmp_path, (messages := []).append)
    for _ in range(2):
        state.add_marker("launch", None)
    first, second = (message for message in messages if isinstance(message, MarkerAdded))
    assert first != second
    assert (first.frame_index, first.time_s) == (0, 0)
    assert re.fullmatch(r"launch \(.*\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC\)", first.label)


def test_commands_over_the_rate_limit_are_rejected(tmp_path, set_time):
    set_time(100.0)
    state = create_live_state(tmp_path)
    for _ in range(MAX_COMMANDS_PER_SECOND):
        state.add_marker("", None)
    with pytest.raises(FinwakeError, match="limit"):
        state.add_marker("", None)


def test_checkpoint_restores_the_persistent_state(tmp_path):
    state = create_live_state(tmp_path)
    state.persistent.ground_station.track_id = 1
    state.apply_message(create_result(0, [1, 2], events=[("found", 1)], counted={2: False}))
    state.add_marker("reef", None)
    restored = create_live_state(tmp_path)
    assert restored.persistent == state.persistent
    assert (restored.registry.max_n, restored.persistent.ground_station.track_id) == (1, 1)


def test_telemetry_excludes_values_that_mean_no_reading(tmp_path):
    state = create_live_state(tmp_path)
    state.update_telemetry(
        {"latitude_deg": 0, "longitude_deg": 0, "altitude_m": 0, "depth_m": -9999}
    )
    assert state.telemetry.get_fresh_values(time.monotonic()) == {}
    state.update_telemetry(equator := {"latitude_deg": 0, "longitude_deg": -90.5})
    assert state.telemetry.get_fresh_values(time.monotonic()) == equator
