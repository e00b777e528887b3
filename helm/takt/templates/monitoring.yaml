{{- $metrics := dict "root" . "service" "metrics" }}
apiVersion: v1
kind: Service
{{ include "takt.metadata" $metrics }}
spec:
  # Each pod is scraped by itself, and most of all while it is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "takt.selector" (dict "root" .) | nindent 4 }}
  ports: [{name: metrics, port: 8080, targetPort: http}]
{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "takt.metadata" (dict "root" $ "service" "metrics" "labels" .serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "takt.selector" $metrics | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .serviceMonitor.interval }}
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: takt-$1
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "takt.metadata" (dict "root" $ "name" "alerts" "labels" .rules.labels) }}
spec: {{- $.Files.Get "files/alerts.yml" | required "files/alerts.yml is missing" | nindent 2 }}
{{- end }}
{{- if .dashboards.enabled }}
{{- $files := $.Files.Glob "files/dashboards/*.json" }}
{{- if not $files }}{{ fail "files/dashboards is missing" }}{{ end }}
{{- range $path, $_ := $files }}
{{- $own := $.Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
{{ include "takt.metadata" (dict "root" $ "name" (print "dashboard-" (base $path | trimSuffix ".json")) "labels" $own.labels "annotations" $own.annotations) }}
data:
  takt-{{ base $path }}: | {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
