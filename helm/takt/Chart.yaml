apiVersion: v2
name: takt
description: Watches factory machines, and acts in time. It uses the plant's own MQTT broker and Kafka.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [mqtt, kafka, manufacturing]
