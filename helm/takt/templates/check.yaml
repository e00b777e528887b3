{{- if .Values.check }}
{{- $hook := "pre-install,pre-upgrade" }}
{{- $delete := "before-hook-creation,hook-succeeded" }}
{{- $first := dict "helm.sh/hook" $hook "helm.sh/hook-delete-policy" $delete "helm.sh/hook-weight" "-1" }}
{{ include "takt.configMap" (dict "root" . "service" "check" "annotations" $first) }}
---
{{ include "takt.hook" (dict "root" . "service" "check" "hook" $hook "delete" $delete "args" (list "check")) }}
{{- end }}
