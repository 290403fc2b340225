{{- $name := include "schedaudit.workloadName" . }}
{{- $labels := include "schedaudit.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge dict $labels .Values.serviceMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name  # the rules look for a job called schedaudit
  selector:
    matchLabels: {{ toJson $labels }}
  endpoints:
    - port: metrics
      honorLabels: true  # `namespace` is the waiting pods', not this pod's
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ merge dict $labels .Values.prometheusRule.labels | toJson }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge dict $labels .Values.dashboard.labels | toJson }}
data:
  schedaudit.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
