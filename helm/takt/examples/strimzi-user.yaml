# For kubectl, and not values: the login of strimzi.yaml, with the rights that docs/security.md lists.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: takt-north
  labels:
    strimzi.io/cluster: plant
spec:
  authentication:
    type: scram-sha-512
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: takt.north., patternType: prefix}
        operations: [Create, Describe, Read, Write]
      - resource: {type: group, name: takt.north., patternType: prefix}
        operations: [Read]
