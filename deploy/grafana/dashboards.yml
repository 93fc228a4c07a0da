apiVersion: 1
providers:
  - name: Finwake
    type: file
    options: {path: /etc/grafana/dashboards}
