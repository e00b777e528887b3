apiVersion: 1
providers:
  - name: Takt
    type: file
    options:
      path: /etc/dashboards
