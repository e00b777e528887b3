{{/* The Secrets' entries that a service reads, by the table and key of plant.toml that name their files. */}}
{{- define "takt.secrets" -}}
{{- $values := .root.Values }}
{{- $tables := dict "kafka" $values.kafka "s3" $values.store.s3 }}
{{- if include "takt.speaksMqtt" . }}{{ $_ := set $tables "mqtt" $values.mqtt }}{{ end }}
{{- if has .service (list "console" "check") }}{{ $_ := set $tables "console" $values.console }}{{ end }}
{{- range $table, $keys := $tables }}
{{- range $key, $entry := $keys }}
{{- if and (kindIs "map" $entry) $entry.secret }}
- {table: {{ $table }}, setting: {{ snakecase $key }}_file, secret: {{ $entry.secret | quote }}, key: {{ $entry.key | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The head of a table with its files, and those of `texts` that are not empty. */}}
{{- define "takt.table" -}}
[{{ .table }}]
{{- range $key, $text := .texts }}{{ with $text }}
{{ $key }} = {{ toJson . }}
{{- end }}{{ end }}
{{- range .secrets }}{{ if eq .table $.table }}
{{ .setting }} = "/run/takt/{{ .table }}/{{ .setting }}"
{{- end }}{{ end }}
{{- end }}

{{/* A service's plant.toml. The user's text follows the top-level keys, so that it may have its own. */}}
{{- define "takt.settings" -}}
{{- $secrets := include "takt.secrets" . | fromYamlArray }}
{{- $mqtt := include "takt.speaksMqtt" . }}
{{- with .root.Values -}}
site = {{ toJson .site }}
data_dir = "/var/lib/takt"
{{ trim .plant }}

[http]
listen = "0.0.0.0:8080"
{{- if $mqtt }}

{{ include "takt.table" (dict "table" "mqtt" "secrets" $secrets "texts" (pick .mqtt "url" "username")) }}
{{- end }}
{{- with .kafka }}

{{ include "takt.table" (dict "table" "kafka" "secrets" $secrets "texts" (set (pick . "sasl" "username") "brokers" (join "," .brokers))) }}
partitions = {{ int .partitions }}
retention_days = {{ int .retentionDays }}
retention_gb = {{ int .retentionGb }}
{{- with int .replication }}
replication = {{ . }}
{{- end }}
{{- if kindIs "bool" .tls }}
tls = {{ .tls }}
{{- end }}
{{- end }}

[archive]
store = {{ .store.s3.url | default "/store" | toJson }}
flush_s = {{ .archive.flushSeconds }}
{{- if float64 .archive.maxGb }}
max_gb = {{ .archive.maxGb }}
{{- else if not .store.s3.url }}
max_gb = {{ mulf .store.volume.sizeGi 0.859 }}
{{- end }}
{{- range $table, $days := .archive.keepDays }}
keep_days.{{ toJson $table }} = {{ $days }}
{{- end }}
{{- if .store.s3.url }}

{{ include "takt.table" (dict "table" "s3" "secrets" $secrets "texts" (pick .store.s3 "endpoint" "region")) }}
{{- end }}
{{- if has $.service (list "console" "check") }}

{{ include "takt.table" (dict "table" "console" "secrets" $secrets "texts" dict) }}
public = {{ .console.public }}
{{- end }}
{{- end }}
{{ end }}

{{- define "takt.configMap" -}}
apiVersion: v1
kind: ConfigMap
{{ include "takt.metadata" . }}
data:
  plant.toml: | {{- include "takt.settings" . | nindent 4 }}
{{- end }}
