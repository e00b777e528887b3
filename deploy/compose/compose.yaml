# A simulated plant with every service apart, Kafka, Mosquitto, Prometheus and Grafana: for a trial
# on one machine. Only loopback ports are published. docs/install.md has the steps.
name: takt

x-takt: &takt
  image: ${TAKT_IMAGE:-takt:0.1.0}
  pull_policy: never
  working_dir: /etc/takt
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - ./plant.toml:/etc/takt/plant.toml:ro
    - ./edge.toml:/etc/takt/edge.toml:ro
    - data:/var/lib/takt
    - secrets:/mosquitto/secrets:ro

# Takt waits for its brokers by itself.
x-service: &service
  <<: *takt
  restart: unless-stopped
  depends_on:
    logins: {condition: service_completed_successfully}
    models: {condition: service_completed_successfully}

services:
  logins:
    image: eclipse-mosquitto:2.0.22
    entrypoint: [sh, /make-logins, /mosquitto/secrets, "1883"]
    volumes:
      - ./make-logins:/make-logins:ro
      - secrets:/mosquitto/secrets
  models:
    <<: *takt
    entrypoint: [sh, -c, "test -e /var/lib/takt/demo/plant.toml || takt demo --prepare /var/lib/takt/demo"]

  bridge: {<<: *service, command: [run, bridge]}
  segment: {<<: *service, command: [run, segment]}
  score: {<<: *service, command: [run, score]}
  decide: {<<: *service, command: [run, decide]}
  archive: {<<: *service, command: [run, archive]}
  console: {<<: *service, command: [run, console], ports: ["127.0.0.1:8080:8080"]}
  edge: {<<: *service, entrypoint: [takt-edge], command: [run, --config, edge.toml]}

  mosquitto:
    image: eclipse-mosquitto:2.0.22
    restart: unless-stopped
    depends_on:
      logins: {condition: service_completed_successfully}
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ../mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ../mosquitto/acl:/mosquitto/config/acl:ro
      - ./listeners:/mosquitto/config/listeners:ro
      - secrets:/mosquitto/secrets:ro
      - mosquitto:/mosquitto/data

  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Retention removes whole segments, so with the default of 1 GiB it would remove little.
      KAFKA_LOG_SEGMENT_BYTES: 134217728
    volumes:
      - kafka:/var/lib/kafka/data

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.6.5
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anybody on this machine may look, and there is no administrator with a known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/plant.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/dashboards:ro

volumes:
  data:
  secrets:
  mosquitto:
  kafka:
  prometheus:
