{{/* Templates that take a dict get the chart's context as `root`, and a service's name as `service`. */}}

{{- define "takt.name" -}}
{{ ternary .Release.Name (print .Release.Name "-takt") (contains "takt" .Release.Name) | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- define "takt.selector" -}}
app.kubernetes.io/name: takt
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .service }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "takt.labels" -}}
{{ include "takt.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* `name` follows the release's, and is by default the service's. `labels` and `annotations` are optional. */}}
{{- define "takt.metadata" -}}
metadata:
  name: {{ include "takt.name" .root }}-{{ .name | default .service }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge (include "takt.labels" . | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "takt.image" -}}
{{- with .Values.image -}}
{{ list .registry .repository | compact | join "/" }}
{{- if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Not empty for the pods that are given the MQTT login, which can publish setpoints. */}}
{{- define "takt.speaksMqtt" -}}
{{ if has .service (list "bridge" "test" "check") }}yes{{ end }}
{{- end }}
