{{- if and (eq .Values.mode "run") .Values.serve.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "schedaudit.name" . }}-pages
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
spec:
  publishNotReadyAddresses: true  # the history can be read while the API server is away
  selector: {{- include "schedaudit.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8642, targetPort: http}
{{- if not .Values.serve.tokenSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "schedaudit.tokenSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "schedaudit.tokenSecret" . }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 32 | b64enc) $existing | quote }}
{{- end }}
{{- end }}
