apiVersion: 1

providers:
  - name: rocspan
    type: file
    options:
      path: /etc/dashboards
