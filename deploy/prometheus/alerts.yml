groups:
  - name: finwake
    rules:
      - alert: FinwakeDown
        expr: up{job="finwake"} == 0
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: Finwake is not answering.
          action: If a dive is under way, start finwake live again; the last dive's log.jsonl says why it ended.

      - alert: FinwakeStageDown
        expr: finwake_stage_up == 0
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.stage }} stage is down, and has not restarted.
          action: Read the dive's log.jsonl for the cause, and start finwake live again.

      - alert: FinwakeStageRestarting
        expr: increase(finwake_stage_restarts_total[5m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.stage }} stage keeps restarting.
          action: Read the dive's log.jsonl, and check whether the computer is out of memory.

      - alert: FinwakeNoFrames
        expr: finwake_frame_age_seconds > 5
        labels: {severity: critical}
        annotations:
          summary: No frames are being tracked.
          action: Run finwake status; if the video is down, check the tether and the camera.

      - alert: FinwakeNotRecording
        expr: finwake_recording_failed == 1
        for: 4s
        labels: {severity: critical}
        annotations:
          summary: The dive is not being saved.
          action: Free or replace the disk, then start finwake live again, since the video does not resume.

      - alert: FinwakeDiskLow
        expr: finwake_disk_free_bytes < 5e9
        labels: {severity: warning}
        annotations:
          summary: Less than 5 GB is left, about an hour of video.
          action: Move earlier dives off the disk.

      - alert: FinwakeLinkDown
        expr: finwake_link_up{link!="video"} == 0
        for: 10s
        labels: {severity: warning}
        annotations:
          summary: No data arrives on the {{ $labels.link }} link.
          action: Run finwake status, which says what to do; with no vehicle, pass --mavlink none.

      - alert: FinwakeDroppingFrames
        expr: >-
          sum without (reason) (rate(finwake_frames_dropped_total[1m]))
          > 0.05 * rate(finwake_frames_received_total[1m])
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Over 5% of frames are saved but not tracked.
          action: Release fish, pass --no-discover, or lower the camera's size or rate.

      - alert: FinwakeSlow
        expr: histogram_quantile(0.95, rate(finwake_frame_delay_seconds_bucket[1m])) > 0.1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Tracks are over 100 ms behind the camera.
          action: Close other programs, or lower the camera's size or rate.

      - alert: FinwakePacketLoss
        expr: >-
          rate(finwake_packets_lost_total[1m]) > 0.01 * rate(finwake_packets_received_total[1m])
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Over 1% of video packets are lost.
          action: Check the tether's connectors, or lower the camera's bit rate.

      - alert: FinwakeLearnerBehind
        expr: finwake_learner_lag_seconds > 2
        for: 10s
        labels: {severity: warning}
        annotations:
          summary: Fish are tracked with outdated classifiers.
          action: Close other programs, or release fish.
