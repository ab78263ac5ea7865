apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tallyfold
spec:
  # This makes job="tallyfold", which the TallyfoldDown alert looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: tallyfold
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
