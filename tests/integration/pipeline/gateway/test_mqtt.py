import psutil
from live_harness import get_true_box, start_camera, start_live_run, wait_until
from mqtt_broker import PASSWORD, start_broker, start_legacy_broker_proxy

from benchmarks.common.harness import HOST, find_free_port


def test_tracks_commands_and_telemetry_survive_a_broker_restart(tmp_path):
    port = find_free_port()
    with (
        start_live_run(tmp_path, "--mqtt", f"mqtt://rov:{PASSWORD}@{HOST}:{port}/reef") as run,
        start_camera(run),
    ):
        wait_until(lambda: "No MQTT broker" in run.read_output(), "the error message")
        with start_broker(tmp_path, port) as client:
            client.wait_for_messages("state", lambda state: state["online"])

            def start_track():
                frame = client.wait_for_messages("tracks")[-1]["frame"]
                return client.send_request(
                    "follow", {"frame": frame, "box": get_true_box(frame)}
                ).get("track_id")

            assert wait_until(start_track) == 1
            assert client.wait_for_messages("events")[0]["event"] == "found"
            assert (
                client.wait_for_messages("tracks", lambda message: message["tracks"])[0]["tracks"][
                    0
                ]["track_id"]
                == 1
            )
            for invalid_body in (b"\xff", b"[" * 4000, b" " * 5000, {"id": 1}, {"track_id": 9}):
                assert "error" in client.send_request("release", invalid_body)
            assert "depth_m" in client.send_request("telemetry", {"depth_m": "deep"})["error"]
            # a battery's current
            assert "none of" in client.send_request("telemetry", {"current": 12})["error"]

        wait_until(lambda: not run.get_status()["links"]["broker"]["up"], "the outage")
        run.post_command("mark", label="while it was down")
        gateway = psutil.Process(run.get_status()["stages"]["gateway"]["pid"])
        supervisor = psutil.Process(run.process.pid)
        supervisor.suspend()  # or it would replace the gateway
        gateway.suspend()  # until there is a subscriber for its queued events
        with start_broker(tmp_path, port) as client:
            client.publish_message("replies", {})
            client.wait_for_messages("replies")
            gateway.resume()
            supervisor.resume()
            client.wait_for_messages(
                "events", lambda event: event.get("label") == "while it was down"
            )
            client.wait_for_messages("state", lambda state: state["online"])
            client.publish_message("telemetry", {"current_m_s": 0.3, "depth_m": None, "other": "x"})
            client.wait_for_messages(
                "tracks", lambda message: message["telemetry"] == {"current_m_s": 0.3}
            )
            assert client.send_request("release", b"") == {"to": "release"}
            client.wait_for_messages("events", lambda event: event["event"] == "released")
            rows = run.stop()
            client.wait_for_messages("state", lambda state: state == {"online": False})
            client.client.subscribe("reef/state")
            wait_until(
                lambda: ("state", {"online": False}) in client.retained, "the retained last will"
            )
    assert {row["current_m_s"] for row in rows} == {"", "0.3"}
    assert PASSWORD not in run.read_output()


def test_retained_messages_are_ignored(tmp_path):
    port = find_free_port()
    with start_broker(tmp_path, port) as client:
        client.publish_message("telemetry", {"depth_m": 99}, retain=True)
        with start_live_run(tmp_path, "--mqtt", f"mqtt://rov:{PASSWORD}@{HOST}:{port}/reef"):
            client.wait_for_messages("state", lambda state: state["online"])
            client.publish_message("telemetry", {"lights": 1})
            client.wait_for_messages("state", lambda state: state["telemetry"]["lights"])
    assert not any(
        body["telemetry"]["depth_m"] for _, body in client.received if "telemetry" in body
    )


def test_mqtt_3_1_1_broker_works_and_denied_topics_are_logged(tmp_path):
    port = find_free_port()
    with (
        start_broker(tmp_path, port) as client,
        start_legacy_broker_proxy(port, reject_subscriptions=True) as legacy_port,
        start_live_run(
            tmp_path, "--mqtt", f"mqtt://rov:{PASSWORD}@{HOST}:{legacy_port}/reef"
        ) as run,
    ):
        client.wait_for_messages("state", lambda state: state["online"])
        assert client.send_request("release", {}) == {"to": "release"}
        wait_until(lambda: "to reef/telemetry, reef/follow" in run.read_output(), "the warning")
        run.stop()
        client.wait_for_messages("state", lambda state: state == {"online": False})
