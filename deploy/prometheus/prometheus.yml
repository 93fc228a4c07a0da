global:
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: finwake
    static_configs:
      - targets: ["127.0.0.1:8090"]
    # For a Finwake on another computer, name it above and give its token:
    # authorization: {credentials_file: finwake-token}
