apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tallyfold
spec:
  maxUnavailable: 1
  # Pods that are unready through an outage must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tallyfold
