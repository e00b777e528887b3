{{/* Renders nothing, or fails with every value that is missing or contradicts another. It quotes no URL, which may hold a password. */}}
{{- $found := list }}
{{- with .Values }}

{{- $plant := fromToml .plant }}
{{- if $plant.Error }}
  {{- $found = append $found (print "plant: " $plant.Error) }}
{{- else if not (and $plant.assets (kindIs "map" $plant.assets)) }}
  {{- $found = append $found "plant: it needs an asset, such as [assets.lathe1.breakage]" }}
{{- else }}
  {{- range keys (omit $plant "assets" "time_zone" "shifts") | sortAlpha }}
    {{- $found = append $found (printf "plant: leave out `%s`; it takes only assets, time_zone and shifts, and the other values give the rest" .) }}
  {{- end }}
  {{- $named := false }}
  {{- range $plant.assets }}{{ if kindIs "map" . }}{{ range . }}
    {{- if and (kindIs "map" .) .model }}{{ $named = true }}{{ end }}
  {{- end }}{{ end }}{{ end }}
  {{- if and $named (not .models) }}
    {{- $found = append $found "models: `plant` names a model folder, so give their volume; or leave `model` out, and use `takt model promote`" }}
  {{- end }}
{{- end }}

{{- if not (regexMatch "^mqtts?://[^@/ ]+/?$" .mqtt.url) }}
  {{- $found = append $found "mqtt.url: it must look like mqtts://host:8883, with no login in it" }}
{{- else if and (hasPrefix "mqtt:" .mqtt.url) (or .mqtt.ca.secret .mqtt.cert.secret) }}
  {{- $found = append $found "mqtt.url: `ca` and `cert` need mqtts://" }}
{{- end }}
{{- range $name, $broker := pick . "mqtt" "kafka" }}
  {{- if and .password.secret (not .username) }}
    {{- $found = append $found (print $name ".password: it needs a `username`") }}
  {{- end }}
  {{- if ne (empty .cert.secret) (empty .key.secret) }}
    {{- $found = append $found (print $name ".cert: it goes together with `key`") }}
  {{- end }}
{{- end }}
{{- with .kafka }}
  {{- if not .brokers }}
    {{- $found = append $found "kafka.brokers: it needs at least one host:port" }}
  {{- end }}
  {{- if and (or .sasl .username) (not (and .sasl .username .password.secret)) }}
    {{- $found = append $found "kafka.sasl: it goes together with `username` and `password`" }}
  {{- end }}
  {{- if and (eq (toString .tls) "false") (or .ca.secret .cert.secret) }}
    {{- $found = append $found "kafka.tls: `ca` and `cert` need TLS" }}
  {{- end }}
{{- end }}

{{- with .store }}
  {{- if .s3.url }}
    {{- if not (and .s3.accessKey.secret .s3.secretKey.secret) }}
      {{- $found = append $found "store.s3: it needs `accessKey` and `secretKey`" }}
    {{- end }}
    {{- if or .volume.existingClaim .volume.storageClass }}
      {{- $found = append $found "store: give a volume or S3, not both" }}
    {{- end }}
    {{- if not (regexMatch "^(https?://[^@ ]+)?$" .s3.endpoint) }}
      {{- $found = append $found "store.s3.endpoint: it must look like https://host:9000, with no login in it" }}
    {{- end }}
  {{- else if or .s3.endpoint .s3.region .s3.accessKey.secret .s3.secretKey.secret .s3.ca.secret }}
    {{- $found = append $found "store.s3: it needs a `url`" }}
  {{- else if gt (float64 $.Values.archive.maxGb) (float64 .volume.sizeGi) }}
    {{- $found = append $found "archive.maxGb: it is more than store.volume.sizeGi" }}
  {{- end }}
  {{- if and .volume.existingClaim .volume.storageClass }}
    {{- $found = append $found "store.volume: give `existingClaim` or `storageClass`, not both" }}
  {{- end }}
{{- end }}

{{- range $name, $own := .services }}
  {{- if and (ne $name "console") (gt (max .replicas .maxReplicas) (int64 $.Values.kafka.partitions)) }}
    {{- $found = append $found (printf "services.%s: replicas beyond kafka.partitions would have no work" $name) }}
  {{- end }}
  {{- if int .maxReplicas }}
    {{- if le (int .maxReplicas) (int .replicas) }}
      {{- $found = append $found (printf "services.%s.maxReplicas: it must be above `replicas`, or 0" $name) }}
    {{- end }}
    {{- if not $.Values.autoscaling.prometheusUrl }}
      {{- $found = append $found (printf "services.%s.maxReplicas: it needs autoscaling.prometheusUrl" $name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if and .console.ingress.host (not (int .services.console.replicas)) }}
  {{- $found = append $found "console.ingress: the console has no replicas" }}
{{- end }}
{{- if and (not .console.ingress.host) (or .console.ingress.className .console.ingress.tlsSecret) }}
  {{- $found = append $found "console.ingress: it needs a `host`" }}
{{- end }}

{{- with .networkPolicy }}
  {{- if or .egress.mqtt .egress.kafka .egress.s3 }}
    {{- if not .enabled }}
      {{- $found = append $found "networkPolicy.egress: the policies are not enabled" }}
    {{- else if not (and .egress.mqtt .egress.kafka (or .egress.s3 (not $.Values.store.s3.url))) }}
      {{- $found = append $found "networkPolicy.egress: it needs rules for mqtt, for kafka, and for s3 if that is the store" }}
    {{- end }}
  {{- end }}
  {{- if and .enabled (not .metricsFrom) $.Values.monitoring.serviceMonitor.enabled }}
    {{- $found = append $found "networkPolicy.metricsFrom: it admits nobody, so the ServiceMonitor could scrape nothing" }}
  {{- end }}
{{- end }}

{{- end }}
{{- with $found }}{{ fail (print "\n" (join "\n" .)) }}{{ end }}
