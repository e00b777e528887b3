# For a Kafka cluster named `plant` that Strimzi runs in this namespace, with a TLS listener on 9093
# that asks for SCRAM, and the KafkaUser of strimzi-user.yaml. Strimzi makes both of Kafka's Secrets.
# Mosquitto has the settings of deploy/mosquitto.
site: north
plant: |
  time_zone = "Europe/Berlin"

  [assets.lathe1.breakage]
  signals = ["spindle_load"]
  tool = "tool"

image:
  registry: registry.plant.example

mqtt:
  url: mqtts://mosquitto.mqtt.svc:8883
  username: takt
  password: {secret: takt-mqtt}
  ca: {secret: takt-mqtt}

kafka:
  brokers: [plant-kafka-bootstrap:9093]
  sasl: scram-sha-512
  username: takt-north
  password: {secret: takt-north}
  ca: {secret: plant-cluster-ca-cert}

console:
  users: {secret: takt-users}

networkPolicy:
  egress:
    mqtt:
      - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: mqtt}}}]
        ports: [{port: 8883}]
    kafka:
      - to: [{podSelector: {matchLabels: {strimzi.io/name: plant-kafka}}}]
        ports: [{port: 9093}]
