apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "schedaudit.workloadName" . }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
data: {{- include "schedaudit.settings" . | nindent 2 }}
{{- if .Values.settings }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "schedaudit.workloadName" . }}-settings
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
data:
  {{- range $name, $value := .Values.settings }}
  {{ $name }}: {{ toString $value | b64enc | quote }}
  {{- end }}
{{- end }}
{{- if .Values.schedulerConfig }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "schedaudit.workloadName" . }}-scheduler
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
data:
  scheduler.yaml: {{ toJson .Values.schedulerConfig }}
{{- end }}
