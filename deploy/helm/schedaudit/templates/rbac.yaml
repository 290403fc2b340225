{{- $name := include "schedaudit.name" . }}
{{- $role := .Files.Get "files/roles.yaml" | splitList "\n---\n" | first | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
rules:
  {{- range $role.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- with .Values.extraLeases }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ toJson . }}, verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
