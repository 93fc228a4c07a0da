# docker compose -f deploy/compose.yml up -d
# All five share the host's network, and only the camera's and the vehicle's ports face outwards.
name: finwake

x-service: &service
  network_mode: host
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

services:
  finwake:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [live, --mqtt, "mqtt://127.0.0.1"]
    init: true
    read_only: true
    cap_drop: [ALL]
    shm_size: 1gb
    tmpfs: [/tmp]
    stop_grace_period: 2m  # for writing a long dive's tracks.csv
    volumes: ["dives:/data"]

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2
    volumes: ["./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=127.0.0.1:9093
      - --cluster.listen-address=
    volumes: ["./prometheus:/etc/alertmanager:ro"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/finwake.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/finwake.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/finwake.yml:ro
      - ./grafana/finwake.json:/etc/grafana/dashboards/finwake.json:ro

volumes:
  dives:
  prometheus:
