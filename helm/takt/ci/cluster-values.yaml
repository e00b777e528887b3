# For tests/cluster, which adds the assets and the brokers' addresses. Its node is small.
site: north
image:
  registry: localhost
  pullPolicy: Never
mqtt:
  username: takt
  password: {secret: takt-mqtt}
  ca: {secret: takt-mqtt}
kafka:
  partitions: 3
  sasl: plain
  tls: false
  username: takt
  password: {secret: takt-kafka}
store:
  volume: {sizeGi: 1, accessMode: ReadWriteOnce}
archive:
  flushSeconds: 2
console:
  users: {secret: takt-users}
services:
  bridge: {replicas: 2, resources: {requests: {cpu: 50m}}}
  segment: {replicas: 1, resources: {requests: {cpu: 50m}}}
  score: {replicas: 1, resources: {requests: {cpu: 50m}}}
  decide: {replicas: 1, resources: {requests: {cpu: 50m}}}
  archive: {resources: {requests: {cpu: 50m}}}
monitoring:
  dashboards: {enabled: true}
