{{/* A release called schedaudit gives its objects the names that the kustomize bases use. */}}
{{- define "schedaudit.name" -}}
{{- $name := contains "schedaudit" .Release.Name | ternary .Release.Name (printf "%s-schedaudit" .Release.Name) -}}
{{- $name | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{- define "schedaudit.workloadName" -}}
{{ include "schedaudit.name" . }}{{ if eq .Values.mode "watcher" }}-watcher{{ end }}
{{- end }}

{{- define "schedaudit.tokenSecret" -}}
{{ .Values.serve.tokenSecret | default (printf "%s-token" (include "schedaudit.name" .)) }}
{{- end }}

{{- define "schedaudit.labels" -}}
app.kubernetes.io/name: schedaudit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: {{ .Values.mode }}
{{- end }}

{{- define "schedaudit.settings" -}}
{{- $settings := dict "SCHEDAUDIT_CLUSTER" .Values.cluster -}}
{{- if eq .Values.mode "run" -}}
  {{- $_ := set $settings "SCHEDAUDIT_RETENTION" .Values.run.retention -}}
  {{- with .Values.serve.externalUrl }}{{ $_ := set $settings "SCHEDAUDIT_EXTERNAL_URL" . }}{{ end -}}
{{- else -}}
  {{- $_ := set $settings "SCHEDAUDIT_KAFKA" (required "a watcher needs watcher.kafka, the brokers' HOST:PORT" .Values.watcher.kafka) -}}
{{- end -}}
{{- if .Values.schedulerConfig }}{{ $_ := set $settings "SCHEDAUDIT_SCHEDULER_CONFIG" "/etc/schedaudit/scheduler.yaml" }}{{ end -}}
{{- range $name, $value := .Values.settings }}{{ $_ := set $settings $name (toString $value) }}{{ end -}}
{{- toYaml $settings -}}
{{- end }}

{{- define "schedaudit.containerBasics" -}}
image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [schedaudit]
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
