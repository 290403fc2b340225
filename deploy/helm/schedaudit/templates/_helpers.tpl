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

{{/* The variables that follow from the chart's own values. None is secret. */}}
{{- define "schedaudit.settings" -}}
{{- $settings := dict -}}
{{- $cluster := .Values.cluster | default (get (.Values.settings | default dict) "SCHEDAUDIT_CLUSTER" | toString) -}}
{{- if eq .Values.mode "run" -}}
  {{- $_ := set $settings "SCHEDAUDIT_CLUSTER" ($cluster | default "default") -}}
  {{- $_ := set $settings "SCHEDAUDIT_RETENTION" .Values.run.retention -}}
  {{- with .Values.serve.externalUrl }}{{ $_ := set $settings "SCHEDAUDIT_EXTERNAL_URL" . }}{{ end -}}
{{- else -}}
  {{- $_ := set $settings "SCHEDAUDIT_KAFKA" (required "a watcher needs watcher.kafka, the brokers' HOST:PORT" .Values.watcher.kafka) -}}
  {{- $_ := set $settings "SCHEDAUDIT_CLUSTER" (required "a watcher needs cluster, a name that no other cluster of the fleet has" $cluster) -}}
{{- end -}}
{{- if .Values.schedulerConfig }}{{ $_ := set $settings "SCHEDAUDIT_SCHEDULER_CONFIG" "/etc/schedaudit/scheduler.yaml" }}{{ end -}}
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
