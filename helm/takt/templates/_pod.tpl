{{- define "takt.podLabels" -}}
{{ merge (include "takt.labels" . | fromYaml) .root.Values.pods.labels | toYaml }}
{{- end }}

{{/*
What every pod's spec has. It ends in its one container, to which the caller adds.
The check has no store, since it runs before the claim is made.
*/}}
{{- define "takt.pod" -}}
{{- $values := .root.Values }}
{{- $name := include "takt.name" .root }}
{{- $secrets := include "takt.secrets" . | fromYamlArray }}
{{- $volume := and (not $values.store.s3.url) (ne .service "check") -}}
automountServiceAccountToken: false
enableServiceLinks: false
# Takt ends 8 s after SIGTERM at the latest.
terminationGracePeriodSeconds: 15
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with int $values.pods.userId }}
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick $values.pods "nodeSelector" "tolerations" "priorityClassName" }}{{ with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}{{ end }}
{{- if and $volume (eq $values.store.volume.accessMode "ReadWriteOnce") }}
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {{- include "takt.selector" (dict "root" .root) | nindent 12 }}
{{- end }}
volumes:
  - name: settings
    configMap: {name: {{ $name }}-{{ .settings | default .service }}}
  # Models are unpacked in /tmp, and up to 1 GiB of those on S3 is cached in the data folder.
  - name: tmp
    emptyDir: {sizeLimit: 2Gi}
  - name: data
    emptyDir: {sizeLimit: 2Gi}
  {{- if $volume }}
  - name: store
    persistentVolumeClaim: {claimName: {{ $values.store.volume.existingClaim | default (print $name "-store") | quote }}}
  {{- end }}
  {{- with $values.models }}
  - name: models
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $secrets }}
  - name: secrets
    projected:
      defaultMode: 288 # 0440
      sources:
        {{- range . }}
        - secret:
            name: {{ quote .secret }}
            items: [{key: {{ quote .key }}, path: {{ .table }}/{{ .setting }}}]
        {{- end }}
  {{- end }}
containers:
  - name: takt
    image: {{ include "takt.image" .root | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    # Where `kubectl exec ... takt` finds plant.toml.
    workingDir: /etc/takt
    terminationMessagePolicy: FallbackToLogsOnError
    {{- with $values.pods.env }}
    env: {{- toYaml . | nindent 6 }}
    {{- end }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: settings, mountPath: /etc/takt, readOnly: true}
      - {name: tmp, mountPath: /tmp}
      - {name: data, mountPath: /var/lib/takt}
      {{- if $volume }}
      - {name: store, mountPath: /store, readOnly: {{ eq .service "console" }}}
      {{- end }}
      {{- if $values.models }}
      - {name: models, mountPath: /etc/takt/models, readOnly: true}
      {{- end }}
      {{- if $secrets }}
      - {name: secrets, mountPath: /run/takt, readOnly: true}
      {{- end }}
{{- end }}

{{/* A pod that runs `takt` once with `args`, as the Helm hook `hook`. */}}
{{- define "takt.hook" -}}
{{- $own := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" .delete "helm.sh/hook-output-log-policy" "hook-failed" -}}
apiVersion: v1
kind: Pod
{{ include "takt.metadata" (dict "root" .root "service" .service "labels" .root.Values.pods.labels "annotations" (merge $own .root.Values.pods.annotations)) }}
spec:
  restartPolicy: Never
  {{- include "takt.pod" . | nindent 2 }}
      args: {{ toJson .args }}
      resources: {{ toJson .root.Values.services.bridge.resources }}
{{- end }}
