from finwake.stages.video.streams.senders import SenderMonitor


def collect_warnings(first_interval_s, second_interval_s):
    """Return the warning at each tenth of a second, while the first sender is recorded."""
    monitor, warnings = SenderMonitor(), []
    for time_s in (step / 10 for step in range(100)):
        for ssrc, (start_s, end_s) in enumerate((first_interval_s, second_interval_s)):
            if start_s <= time_s < end_s:
                monitor.add_packet(ssrc, f"camera-{ssrc}", time_s)
        warnings.append(monitor.get_warning(0, time_s))
    return warnings


def test_concurrent_sender_is_reported_until_it_stops():
    warnings = collect_warnings((0, 10), (1, 5))
    assert "camera-0 is recorded" in warnings[30] and "camera-1 is not" in warnings[30]
    assert not warnings[15] and not warnings[80]


def test_restarted_sender_is_not_reported():
    assert not any(collect_warnings((4.8, 10), (0, 5)))
