# docker compose --profile demo up       a recorded incident through Kafka; needs no cluster
# docker compose --profile cluster up    the cluster of ./kubeconfig or $SCHEDAUDIT_KUBECONFIG, named $SCHEDAUDIT_CLUSTER
# docker compose run --rm worker findings
name: schedaudit

x-schedaudit: &schedaudit
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on: [kafka]
  environment: &environment
    SCHEDAUDIT_KAFKA: kafka:9092
    SCHEDAUDIT_KAFKA_WAIT: 2m

x-healthcheck: &healthcheck
  test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
  interval: 30s
  timeout: 10s

services:
  # One broker with no authentication. It publishes no port, so only these services reach it.
  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  worker:
    <<: *schedaudit
    command: [process, --listen, "127.0.0.1:9464"]
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck: *healthcheck
    volumes: ["store:/var/lib/schedaudit"]

  watcher:
    <<: *schedaudit
    profiles: [cluster]
    command: [watch, --kubeconfig, /run/secrets/kubeconfig, --listen, "127.0.0.1:9464"]
    restart: unless-stopped
    healthcheck: *healthcheck
    environment:
      <<: *environment
      SCHEDAUDIT_CLUSTER: ${SCHEDAUDIT_CLUSTER:-}  # the watcher exits without it; `:?` would stop the demo too
    volumes:
      - type: bind
        source: ${SCHEDAUDIT_KUBECONFIG:-./kubeconfig}
        target: /run/secrets/kubeconfig
        read_only: true
        bind: {create_host_path: false}

  demo:
    <<: *schedaudit
    profiles: [demo]
    command: [publish, /examples/requeue-miss, --cluster, demo]
    volumes: ["./examples:/examples:ro"]

volumes:
  kafka:
  store:
