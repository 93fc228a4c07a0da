from cli_runner import run_cli


def test_onnx_runtimes_telemetry_is_off_and_so_makes_no_device_id(tmp_path, reef_video):
    (home := tmp_path / "home").mkdir()
    track = "track", reef_video, "--box", "97,62,74,34", "--out", tmp_path / "dive"
    run_cli(*track, env={"HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"})
    assert not list(home.iterdir())
