# What is required, and no more.
plant: |
  [assets.lathe1.breakage]
  signals = ["spindle_load"]
mqtt:
  url: mqtt://mosquitto:1883
kafka:
  brokers: [kafka:9092]
