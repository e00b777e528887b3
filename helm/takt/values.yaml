# docs/install.md has the steps. `plant`, `mqtt.url` and `kafka.brokers` are required.
# No value holds a secret: each `{secret, key}` names an entry of a Secret that you have made.

# The plant's name in MQTT and Kafka topics. Install one release for each site.
site: plant

# The rest of plant.toml, as text: [assets.*], and any `time_zone` and [shifts]. The chart writes the
# other tables. `--set-file plant=assets.toml` takes it from a file. A change restarts the pods.
plant: ""

image:
  # Your registry, such as registry.plant.example:5000. The chart uses no other image than this one.
  registry: ""
  repository: takt
  # Left empty, the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # The names of Secrets for the registry.
  pullSecrets: []

# Only the bridge is given these.
mqtt:
  # An MQTT 5 broker: mqtts://host:8883, or mqtt://host:1883 without TLS.
  url: ""
  username: ""
  password: {secret: "", key: password}
  # The certificates to trust. Without a Secret, the system's.
  ca: {secret: "", key: ca.crt}
  # A client certificate, and its key.
  cert: {secret: "", key: tls.crt}
  key: {secret: "", key: tls.key}

kafka:
  # host:port of one or more brokers.
  brokers: []
  # The next four count only when Takt makes its topics, at the first start.
  # The partitions are the most replicas that a service can ever use: see docs/sizing.md.
  partitions: 6
  # 0 is 3 copies, or as many as there are brokers.
  replication: 0
  retentionDays: 7
  # For each partition of each topic.
  retentionGb: 10
  # auto uses TLS if there is a login, a `ca` or a `cert`. true and false say so outright.
  tls: auto
  # plain, scram-sha-256 or scram-sha-512. It needs `username` and `password`.
  sasl: ""
  username: ""
  password: {secret: "", key: password}
  ca: {secret: "", key: ca.crt}
  cert: {secret: "", key: tls.crt}
  key: {secret: "", key: tls.key}

# Where the archive and the promoted models are kept. Every service uses it.
store:
  # Used unless `s3.url` is set. A claim that the chart has made outlasts `helm uninstall`.
  volume:
    existingClaim: ""
    storageClass: ""
    # Give it for an existing claim too: `archive.maxGb` follows from it.
    sizeGi: 25
    # With ReadWriteOnce, all pods are kept on one node.
    accessMode: ReadWriteMany
  s3:
    # s3://bucket/prefix. The bucket must exist.
    url: ""
    # Such as https://minio:9000. Left empty, Amazon's.
    endpoint: ""
    region: ""
    accessKey: {secret: "", key: AWS_ACCESS_KEY_ID}
    secretKey: {secret: "", key: AWS_SECRET_ACCESS_KEY}
    ca: {secret: "", key: ca.crt}

# A volume of model folders, for `model = "models/NAME"` in `plant`. Give its source as in a pod,
# such as {persistentVolumeClaim: {claimName: models}}. `takt model promote` needs none.
models: {}

archive:
  # Beyond this, the oldest raw data gives way. 0 is four fifths of the volume, or no limit on S3.
  maxGb: 0
  # The longest that a row waits before it is written.
  flushSeconds: 10
  # Days for each table, or inf, such as {readings: 365}. docs/archive.md has the defaults.
  keepDays: {}

console:
  # The file that `takt user add` wrote. Without it, nobody can log in.
  users: {secret: "", key: users.toml}
  # Anybody who reaches the console may look, though not change anything.
  public: false
  service:
    # NodePort and LoadBalancer are plain HTTP, and open /metrics too.
    type: ClusterIP
    port: 8080
  # With a host, an Ingress is made. It leaves /metrics closed.
  ingress:
    host: ""
    className: ""
    # A Secret of the type kubernetes.io/tls. Left empty, the controller's own certificate.
    tlsSecret: ""
    annotations: {}

# These requests are estimates: docs/sizing.md says how to check them. There is no CPU limit, since a throttled
# step delays setpoints. With `maxReplicas` above `replicas`, KEDA scales the service on its lag.
services:
  bridge:
    replicas: 2
    maxReplicas: 0
    resources: {requests: {cpu: 250m, memory: 128Mi}, limits: {memory: 512Mi}}
  segment:
    replicas: 2
    maxReplicas: 0
    resources: {requests: {cpu: 250m, memory: 128Mi}, limits: {memory: 1Gi}}
  score:
    replicas: 2
    maxReplicas: 0
    resources: {requests: {cpu: 250m, memory: 128Mi}, limits: {memory: 1Gi}}
  decide:
    replicas: 2
    maxReplicas: 0
    resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
  # These two can be left out, with 0 replicas.
  archive:
    replicas: 1
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
  console:
    replicas: 1
    resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 1Gi}}

autoscaling:
  # The Prometheus that scrapes Takt, such as http://prometheus-operated.monitoring:9090.
  prometheusUrl: ""
  # A TriggerAuthentication of KEDA's for it, and its authModes, such as bearer.
  authentication: {name: "", modes: ""}
  # Replicas are added while the lag, averaged over a minute, is above this.
  lagSeconds: 0.5

# These need the Prometheus operator, and Grafana's sidecar. `labels` are what those select by.
# If sites share them, switch the rules and the dashboards on in one release only.
monitoring:
  serviceMonitor: {enabled: false, interval: 15s, labels: {}}
  rules: {enabled: false, labels: {}}
  dashboards: {enabled: false, labels: {grafana_dashboard: "1"}, annotations: {}}

networkPolicy:
  enabled: true
  # Who may reach the metrics, as peers of a NetworkPolicy. By default, any pod of the cluster.
  metricsFrom: [{namespaceSelector: {}}]
  # Who else may reach the console. Left empty, anybody.
  consoleFrom: []
  # Egress rules. Once there are any, a pod can reach only DNS and what its service needs of these.
  egress: {mqtt: [], kafka: [], s3: []}

# Runs `takt check` in a pod before each install and upgrade, so that a mistake replaces nothing.
check: true

# For every pod.
pods:
  labels: {}
  annotations: {}
  # Such as [{name: TAKT_LOG, value: takt=debug}].
  env: []
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # The replicas of a service are spread over each of these, as far as the nodes allow.
  spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  # The user, group and volume group. 0 leaves them to the platform, as OpenShift needs.
  userId: 65532
