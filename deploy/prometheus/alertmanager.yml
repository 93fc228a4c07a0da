# Sends each alert by e-mail as it fires, and again as it ends. Fill in your own addresses.
route:
  receiver: operator
  group_by: [alertname]
  group_wait: 0s  # Alertmanager's own 30 s and 5 min are long in a dive
  group_interval: 10s

receivers:
  - name: operator
    email_configs:
      - to: operator@example.org
        from: finwake@example.org
        smarthost: smtp.example.org:587
        # auth_username: finwake@example.org
        # auth_password_file: /path/to/password
        send_resolved: true
