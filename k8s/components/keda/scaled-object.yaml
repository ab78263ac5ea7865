apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tallyfold
spec:
  scaleTargetRef:
    name: tallyfold
  minReplicaCount: 1
  maxReplicaCount: 32
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change of size hands partitions over, so shrink slowly.
        scaleDown:
          stabilizationWindowSeconds: 600
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: KAFKA_BROKERS
        consumerGroupFromEnv: KAFKA_GROUP
        topicFromEnv: KAFKA_TOPIC
        # Per pod. Offsets are committed once a flush, so keep it well above one interval's events.
        lagThreshold: "500000"
        offsetResetPolicy: earliest
        # Never more pods than the topic has partitions.
        allowIdleConsumers: "false"
        # More pods don't help a stopped partition or a database that is down.
        excludePersistentLag: "true"
