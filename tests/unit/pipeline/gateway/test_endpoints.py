import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.common.harness import HOST, find_free_port
from finwake.pipeline.gateway import endpoints
from finwake.pipeline.utils.network import open_listener
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.streams.rtp import RtpSource

SECRET = "hunter2"


@pytest.mark.parametrize(
    "url",
    [
        f"rtsp://pilot:{SECRET}@{HOST}:8554/video",
        f"RTSP://pilot:a@{SECRET}@{HOST}/video",
        f"rtsp://{HOST}/video?user=a&password={SECRET}",
        f"rtsp://{HOST}/user=a_password={SECRET}_channel=1",
    ],
)
def test_camera_password_is_neither_shown_nor_advertised(url):
    camera = endpoints.open_stream_source(url)
    assert HOST in camera.name
    with pytest.raises(FinwakeError, match="--pilot-stream") as error:
        endpoints.resolve_pilot_stream(url, camera)
    assert SECRET not in camera.name + str(error.value)


@given(st.text("/?#@:[]%a1 ", max_size=4), st.sampled_from(["rtsp", "mqtt", "http", ""]))
def test_password_with_special_characters_is_not_shown(symbols, scheme):
    url = f"{scheme}://pilot:{symbols}{SECRET}{symbols}@{HOST}:1883/reef"
    for parse_url in (
        endpoints.open_stream_source,
        endpoints.parse_mqtt_url,
        endpoints.open_mavlink_endpoint,
    ):
        try:
            output = parse_url(url).name
        except FinwakeError as error:
            output = str(error)
        assert SECRET not in output


def test_mqtt_url_gives_the_login_and_prefix():
    config = endpoints.parse_mqtt_url(f"mqtts://me:p%40ss@{HOST}/rov/1/")
    assert (config.port, config.tls, config.prefix) == (8883, True, "rov/1")
    assert (config.username, config.password) == ("me", "p@ss")
    assert endpoints.parse_mqtt_url(HOST).prefix == "finwake"


@pytest.mark.parametrize("template", ["udpin:{}:{}", "udp:{}:{}", "udpin://{}:{}"])
def test_mavlink_listener_rejects_a_port_in_use(template):
    url = template.format(HOST, find_free_port(socket.SOCK_DGRAM))
    with endpoints.open_mavlink_endpoint(url).listener, pytest.raises(FinwakeError, match="in use"):
        endpoints.open_mavlink_endpoint(url)


def test_pilot_stream_has_no_default_and_is_never_the_input_port():
    with open_listener(HOST, 0, socket.SOCK_DGRAM) as listener:
        camera = RtpSource("a camera", "", listener)
    assert endpoints.resolve_pilot_stream(None, camera) is None
    for stream in ("5600", f"rtsp://{HOST}:8554/video"):
        assert endpoints.resolve_pilot_stream(stream, camera) == stream
    for stream in (str(camera.port), f"rtsp://{HOST}/{'a' * 160}"):
        with pytest.raises(FinwakeError, match="--pilot-stream"):
            endpoints.resolve_pilot_stream(stream, camera)
