apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: tallyfold

# Their names carry a hash of their content, so a change rolls the pods.
configMapGenerator:
  - name: tallyfold-config
    files:
      - tallyfold.toml
  - name: tallyfold-env
    literals:
      - KAFKA_BROKERS=kafka.kafka.svc:9092
      - KAFKA_GROUP=tallyfold
      - KAFKA_TOPIC=api-usage
