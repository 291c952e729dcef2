# Weir as separate services, with NATS, Flink, Jaeger, Prometheus and Grafana. Every port is
# published on loopback only.
#
#   export WEIR_TOKEN=$(openssl rand -hex 32) NATS_PASSWORD=n$(openssl rand -hex 32)
#   docker compose up --build
name: weir

x-weir: &weir
  image: weir:0.1.0
  pull_policy: never
  restart: unless-stopped
  depends_on: [nats]
  environment: &weir-environment
    WEIR_NATS: nats://weir:${NATS_PASSWORD:?set NATS_PASSWORD}@nats:4222
    WEIR_HTTP: 0.0.0.0:7461
    # Compose's network is private to this host.
    WEIR_PLAINTEXT: "true"
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4317
  configs:
    - source: weir
      target: /etc/weir/config.yaml

x-flink: &flink
  image: flink:2.4.0
  restart: unless-stopped
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      jobmanager.scheduler: adaptive
      taskmanager.numberOfTaskSlots: 8
      execution.checkpointing.dir: file:/checkpoints
  volumes: [checkpoints:/checkpoints]
  depends_on:
    checkpoints-owner: {condition: service_completed_successfully}

services:
  nats:
    image: nats:2.15
    restart: unless-stopped
    environment:
      NATS_PASSWORD: ${NATS_PASSWORD:?set NATS_PASSWORD}
    command: [--config, /etc/nats/weir.conf]
    configs:
      - source: nats
        target: /etc/nats/weir.conf
    volumes: [nats:/data]

  gateway:
    <<: *weir
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [serve, gateway, --config, /etc/weir/config.yaml, --grpc, "0.0.0.0:7460"]
    environment:
      <<: *weir-environment
      WEIR_TOKEN: ${WEIR_TOKEN:?set WEIR_TOKEN}
    ports: ["127.0.0.1:7460:7460", "127.0.0.1:7461:7461"]
  metrics-collector:
    <<: *weir
    command: [serve, metrics-collector, --config, /etc/weir/config.yaml]
  failure-detector:
    <<: *weir
    command: [serve, failure-detector, --config, /etc/weir/config.yaml]
    volumes: [failure-detector:/var/lib/weir]
  autoscaler-planner:
    <<: *weir
    command: [serve, autoscaler-planner, --config, /etc/weir/config.yaml]
    volumes: [autoscaler-planner:/var/lib/weir]
  restart-coordinator:
    <<: *weir
    command: [serve, restart-coordinator, --config, /etc/weir/config.yaml]
    volumes: [restart-coordinator:/var/lib/weir, checkpoints:/checkpoints:ro]

  # A new volume belongs to root, and Flink does not run as root.
  checkpoints-owner:
    image: flink:2.4.0
    entrypoint: [chown, "flink:flink", /checkpoints]
    volumes: [checkpoints:/checkpoints]
  jobmanager:
    <<: *flink
    command: [jobmanager]
    ports: ["127.0.0.1:8081:8081"]
  taskmanager:
    <<: *flink
    command: [taskmanager]

  jaeger:
    image: jaegertracing/all-in-one:1.76.0
    restart: unless-stopped
    environment:
      MEMORY_MAX_TRACES: "100000"
    ports: ["127.0.0.1:16686:16686"]
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/weir.json
    volumes:
      - ./datasources.yml:/etc/grafana/provisioning/datasources/weir.yml:ro
      - ../grafana/weir.json:/etc/grafana/weir.json:ro
    ports: ["127.0.0.1:3000:3000"]

configs:
  weir:
    file: ./weir.yaml
  nats:
    file: ./nats.conf

volumes:
  autoscaler-planner:
  checkpoints:
  failure-detector:
  nats:
  prometheus:
  restart-coordinator:
