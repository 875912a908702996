# Muster with a local agent, on one Kafka broker.
# The project's own checks have no container engine, so they do not run this file.
#
#   docker compose -f deploy/compose.yaml up --build --wait
#   docker compose -f deploy/compose.yaml exec muster muster run -- echo hello
#
# From the host: export MUSTER_TOKEN=$(docker compose -f deploy/compose.yaml exec muster cat /var/lib/muster/admin-token)
#   export MUSTER_TLS_PIN=$(docker compose -f deploy/compose.yaml exec muster cat /var/lib/muster/authority.pin)
name: muster

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 10s
      retries: 12

  muster:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dev, --dir, /var/lib/muster, --listen, "0.0.0.0:50051", --kafka, "kafka:9092"]
    init: true
    restart: unless-stopped
    ports:
      - 127.0.0.1:50051:50051
    volumes:
      - muster:/var/lib/muster
    depends_on:
      kafka:
        condition: service_healthy
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:50051/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 5s
      retries: 12

volumes:
  kafka:
  muster:
