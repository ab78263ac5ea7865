# The example configuration on Kafka, Schema Registry and PostgreSQL, fed with the sample events.
# It is for trying out: the passwords are public, so every port is published on loopback only.
name: tallyfold

x-tallyfold: &tallyfold
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    TALLYFOLD_CONFIG: /srv/examples/tallyfold.toml
    TALLYFOLD_LISTEN: 0.0.0.0:9464
    TALLYFOLD_TOKEN: ${TALLYFOLD_TOKEN:-tallyfold}
    KAFKA_BROKERS: kafka:19092
    REGISTRY_URL: http://registry:8081
    DATABASE_URL: postgres://tallyfold:tallyfold@postgres/tallyfold
  working_dir: /srv/examples
  volumes:
    - ../examples:/srv/examples:ro
    - ../schemas:/srv/schemas:ro
    - /tmp
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    topics: { condition: service_completed_successfully }
    registry: { condition: service_healthy }
    postgres: { condition: service_healthy }

x-patient: &patient
  interval: 3s
  timeout: 15s
  retries: 40

services:
  tallyfold:
    <<: *tallyfold
    ports: ["127.0.0.1:9464:9464"]
    # The final flush takes at most flush.deadline (15 s) plus 5 s.
    stop_grace_period: 30s
    restart: unless-stopped

  produce-api-usage:
    <<: *tallyfold
    command: [produce, api_usage, api_usage.jsonl, --key, api_key]

  produce-clicks:
    <<: *tallyfold
    command: [produce, clicks, clicks.jsonl, --key, banner_id]

  produce-playback:
    <<: *tallyfold
    command: [produce, playback, playback.jsonl, --key, user_id]

  kafka:
    image: &kafka-image apache/kafka:4.3.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # The sample events are older than the default week.
      KAFKA_LOG_RETENTION_MS: -1
    healthcheck:
      <<: *patient
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  topics:
    image: *kafka-image
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in api-usage clicks playback; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --topic "$$topic" --partitions 4
        done
    depends_on:
      kafka: { condition: service_healthy }

  registry:
    image: confluentinc/cp-schema-registry:7.9.0
    ports: ["127.0.0.1:8081:8081"]
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, ": </dev/tcp/localhost/8081"]
    depends_on:
      kafka: { condition: service_healthy }

  postgres:
    image: postgres:17
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_USER: tallyfold
      POSTGRES_PASSWORD: tallyfold
    healthcheck:
      <<: *patient
      # Over TCP, which the server that sets the database up does not answer.
      test: [CMD, pg_isready, --host, localhost, --username, tallyfold]
