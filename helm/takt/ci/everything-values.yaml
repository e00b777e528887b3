# Every option that can be had at once.
site: north
plant: |
  time_zone = "Europe/Berlin"

  [shifts]
  day = "06:00-18:00"
  night = "18:00-06:00"

  [assets.lathe1.breakage]
  model = "models/lathe1"
  mode = "auto"
image:
  registry: registry.plant.example:5000
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullSecrets: [registry]
mqtt:
  url: mqtts://mosquitto:8883
  username: takt
  password: {secret: mqtt}
  ca: {secret: mqtt}
  cert: {secret: mqtt}
  key: {secret: mqtt}
kafka:
  brokers: [kafka1:9093, kafka2:9093]
  partitions: 12
  replication: 3
  retentionDays: 3
  tls: true
  sasl: scram-sha-512
  username: takt
  password: {secret: kafka}
  ca: {secret: kafka}
  cert: {secret: kafka, key: user.crt}
  key: {secret: kafka, key: user.key}
store:
  s3:
    url: s3://history/north
    endpoint: https://minio:9000
    region: eu-central-1
    accessKey: {secret: s3}
    secretKey: {secret: s3}
    ca: {secret: s3}
models:
  persistentVolumeClaim: {claimName: models}
archive:
  maxGb: 2000000
  flushSeconds: 60
  keepDays: {readings: 365, inputs: inf}
console:
  users: {secret: users}
  public: true
  ingress: {host: takt.plant.example, className: traefik, tlsSecret: console-tls}
services:
  score: {maxReplicas: 12}
autoscaling:
  prometheusUrl: http://prometheus-operated.monitoring:9090
  authentication: {name: prometheus, modes: bearer}
monitoring:
  serviceMonitor: {enabled: true, labels: {release: monitoring}}
  rules: {enabled: true, labels: {release: monitoring}}
  dashboards: {enabled: true, annotations: {grafana_folder: Takt}}
networkPolicy:
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  consoleFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  egress:
    mqtt: [{ports: [{port: 8883}]}]
    kafka: [{ports: [{port: 9093}]}]
    s3: [{ports: [{port: 9000}]}]
pods:
  labels: {team: production}
  annotations: {note: example}
  env: [{name: TAKT_LOG, value: takt=debug}]
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: plant, operator: Exists}]
  priorityClassName: production
