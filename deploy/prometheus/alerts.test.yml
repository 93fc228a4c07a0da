# promtool test rules alerts.test.yml
# In each case all is well for a minute, and then it is not.
rule_files: [alerts.yml]
evaluation_interval: 2s

tests:
  - interval: 2s
    input_series:
      - {series: 'up{job="finwake"}', values: 1x30 0x60}
    alert_rule_test:
      - {alertname: FinwakeDown, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: finwake, severity: critical}
            exp_annotations:
              summary: Finwake is not answering.
              action: If a dive is under way, start finwake live again; the last dive's log.jsonl says why it ended.

  - interval: 2s
    input_series:
      - {series: 'finwake_stage_up{stage="learner"}', values: 1x10 0x2 1x17 0x60}
    alert_rule_test:
      - {alertname: FinwakeStageDown, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeStageDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {stage: learner, severity: critical}
            exp_annotations:
              summary: The learner stage is down, and has not restarted.
              action: Read the dive's log.jsonl for the cause, and start finwake live again.

  - interval: 2s
    input_series:
      - {series: 'finwake_stage_restarts_total{stage="capture"}', values: 0x10 1x19 2+1x60}
    alert_rule_test:
      - {alertname: FinwakeStageRestarting, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeStageRestarting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {stage: capture, severity: warning}
            exp_annotations:
              summary: The capture stage keeps restarting.
              action: Read the dive's log.jsonl, and check whether the computer is out of memory.

  - interval: 2s
    input_series:
      - {series: 'finwake_frame_age_seconds', values: 0.1x30 2+2x60}
    alert_rule_test:
      - {alertname: FinwakeNoFrames, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeNoFrames
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No frames are being tracked.
              action: Run finwake status; if the video is down, check the tether and the camera.

  - interval: 2s
    input_series:
      - {series: 'finwake_recording_failed', values: 0x30 1x60}
    alert_rule_test:
      - {alertname: FinwakeNotRecording, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeNotRecording
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The dive is not being saved.
              action: Free or replace the disk, then start finwake live again, since the video does not resume.

  - interval: 2s
    input_series:
      - {series: 'finwake_disk_free_bytes', values: 9000000000x30 4000000000x60}
    alert_rule_test:
      - {alertname: FinwakeDiskLow, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeDiskLow
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Less than 5 GB is left, about an hour of video.
              action: Move earlier dives off the disk.

  - interval: 2s
    input_series:
      - {series: 'finwake_link_up{link="broker"}', values: 1x30 0x60}
      - {series: 'finwake_link_up{link="video"}', values: 0x90}
    alert_rule_test:
      - {alertname: FinwakeLinkDown, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeLinkDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {link: broker, severity: warning}
            exp_annotations:
              summary: No data arrives on the broker link.
              action: Run finwake status, which says what to do; with no vehicle, pass --mavlink none.

  - interval: 2s
    input_series:
      - {series: 'finwake_frames_dropped_total{reason="behind"}', values: 0+1x30 40+20x60}
      - {series: 'finwake_frames_received_total', values: 0+60x91}
    alert_rule_test:
      - {alertname: FinwakeDroppingFrames, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeDroppingFrames
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 5% of frames are saved but not tracked.
              action: Release fish, pass --no-discover, or lower the camera's size or rate.

  - interval: 2s
    input_series:
      - {series: 'finwake_frame_delay_seconds_bucket{le="0.1"}', values: 0+60x30 1800x60}
      - {series: 'finwake_frame_delay_seconds_bucket{le="0.25"}', values: 0+60x91}
      - {series: 'finwake_frame_delay_seconds_bucket{le="+Inf"}', values: 0+60x91}
    alert_rule_test:
      - {alertname: FinwakeSlow, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeSlow
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Tracks are over 100 ms behind the camera.
              action: Close other programs, or lower the camera's size or rate.

  - interval: 2s
    input_series:
      - {series: 'finwake_packets_lost_total', values: 0+1x30 40+50x60}
      - {series: 'finwake_packets_received_total', values: 0+1000x91}
    alert_rule_test:
      - {alertname: FinwakePacketLoss, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakePacketLoss
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of video packets are lost.
              action: Check the tether's connectors, or lower the camera's bit rate.

  - interval: 2s
    input_series:
      - {series: 'finwake_learner_lag_seconds', values: 0.01x30 3x60}
    alert_rule_test:
      - {alertname: FinwakeLearnerBehind, eval_time: 1m, exp_alerts: []}
      - alertname: FinwakeLearnerBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Fish are tracked with outdated classifiers.
              action: Close other programs, or release fish.
