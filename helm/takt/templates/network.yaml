{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $policy := . }}
{{- $ports := list (dict "port" "http") }}
{{- range $service := append (keys $.Values.services | sortAlpha) "test" }}
{{- $it := dict "root" $ "service" $service }}
{{- $ingress := list }}
{{- with $policy.metricsFrom }}{{ $ingress = list (dict "from" . "ports" $ports) }}{{ end }}
{{- if eq $service "console" }}{{ $ingress = append $ingress (dict "from" $policy.consoleFrom "ports" $ports) }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "takt.metadata" $it }}
spec:
  podSelector:
    matchLabels: {{- include "takt.selector" $it | nindent 6 }}
  ingress: {{- toYaml $ingress | nindent 4 }}
  {{- with $policy.egress }}
  {{- if .kafka }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- concat .kafka .s3 (include "takt.speaksMqtt" $it | empty | ternary list .mqtt) | toYaml | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
